#!/usr/bin/perl
# Clients write, search and reorganize an index at once, until the one in VACUUM is killed.

use strict;
use warnings;

use CknnCrash qw(start_crashing_node crash_during);
use CknnTest qw(insert_points index_ok reorganized);
use Test::More;

my $rounds = $ENV{CKNN_CRASH_ROUNDS} // 20;
my $node = start_crashing_node('main');

$node->safe_psql('postgres', <<~'SQL' . insert_points('points', 1, 3000));
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int);
	CREATE INDEX points_x ON points USING cknn (x) WITH (clusters = 20);
	CREATE SEQUENCE ids START 10000;
	SELECT cknn_create_model('model', 'classification', 'points', 'x', 'y');

	-- It is STABLE, so all its queries have one snapshot.  The pause is in mid-scan.
	CREATE FUNCTION compare(query cvector) RETURNS void STABLE LANGUAGE plpgsql
	SET enable_sort = off SET enable_seqscan = off SET jit = off AS $$
	DECLARE
	    near record;
	    ids int[];
	    distances float8[];
	BEGIN
	    FOR near IN SELECT id, x <-> query AS distance FROM points ORDER BY 2 LIMIT 200 LOOP
	        ids := ids || near.id;
	        distances := distances || near.distance;
	        PERFORM pg_sleep(0.02) WHERE cardinality(ids) = 5;
	    END LOOP;
	    ASSERT distances = ARRAY(SELECT (x <-> query) + 0 FROM points ORDER BY 1 LIMIT 200);
	    ASSERT (SELECT count(DISTINCT id) FROM unnest(ids) id) = 200;
	    ASSERT bool_and(distance = 0) AND count(*) = 20
	    FROM cknn_neighbors_batch('model', 'points', k => 1,
	                              query_filter => format('id = ANY (%L)', ids[:20]));
	END $$;
	SQL

# The oldest rows give way to new ones, which drift.
my $replace = <<~'SQL';
	WITH gone AS (
	    DELETE FROM points WHERE id IN (
	        SELECT id FROM points ORDER BY id LIMIT 60 FOR UPDATE SKIP LOCKED)
	    RETURNING nextval('ids') AS i)
	INSERT INTO points
	SELECT i, CASE WHEN i % 50 <> 0 THEN cknn_project(
	           ARRAY[i % 101, i % 103, i / 100 % 500, i % 7], 'gaussian(4,16,0)') END, i % 5
	FROM gone;
	SQL
my $workload = {
	clients => 4,
	scripts => [
		$replace, $replace,
		'SELECT compare(array_fill(random() * 100, ARRAY[16])::cvector);',
		'SET log_min_messages = debug1;
		 VACUUM (SKIP_LOCKED, INDEX_CLEANUP on, TRUNCATE off) points;'
	],
	victim => "pg_stat_progress_vacuum WHERE phase = 'cleaning up indexes'",
};
my $nreorganized = 0;

for my $round (1 .. $rounds)
{
	$node->safe_psql('postgres', 'CHECKPOINT') if $round % 3 == 0;
	my $log = crash_during($node, $workload);

	unlike($log, qr/ERROR|PANIC/, "round $round: every search was exact, and nothing failed");
	index_ok($node, 'points', "round $round");
	$nreorganized += () = $log =~ /was reorganized/g;
}

# After two crashes in a row, one VACUUM sits out.
$node->safe_psql('postgres', $replace x 6);
ok(reorganized($node, 'points') || reorganized($node, 'points'), 'VACUUM still reorganizes the index');
index_ok($node, 'points', 'at the end');
diag("$rounds crashes, with $nreorganized reorganizings completed between them; the index has "
	  . $node->safe_psql('postgres', "SELECT pg_size_pretty(pg_relation_size('points_x'))"));

done_testing();
