#!/usr/bin/perl
# A search whose workers are terminated, or cannot be had.

use strict;
use warnings;

use CknnTest qw(start_node insert_points wait_until);
use Test::More;

my $node = start_node('main', conf => <<~'CONF');
	max_worker_processes = 2
	max_logical_replication_workers = 0
	parallel_setup_cost = 0
	parallel_leader_participation = off
	CONF

# Whoever scans "held" stops at its first row for as long as advisory lock 1 is taken.
$node->safe_psql('postgres', <<~'SQL' . insert_points('points', 1, 5000));
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int) WITH (parallel_workers = 2);
	CREATE FUNCTION pass(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
	    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END';
	SELECT cknn_create_model('plain', 'classification', 'points', 'x', 'y');
	SELECT cknn_create_model('held', 'classification', 'points', 'x', 'y',
	                         filter => 'pass(id)');
	SQL

sub batch
{
	my ($model) = @_;

	return "SELECT md5(array_agg(n ORDER BY query_id, rank)::text)
		FROM cknn_neighbors_batch('$model', 'points', query_filter => 'id < 100') n;\n";
}

my $expected =
  $node->safe_psql('postgres', 'SET max_parallel_workers_per_gather = 0;' . batch('plain'));
my $workers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker'";
my $stats = 'SELECT workers FROM cknn_stats()';
my $holder = $node->background_psql('postgres');
my $session = $node->background_psql('postgres', on_error_stop => 0);

# One query's workers could still hold their slots when the next asks, so use just one.
$holder->query_safe('SELECT pg_advisory_lock(1)');
$session->query_until(qr/begun/,
	"\\echo begun\nSELECT * FROM cknn_classify('held', array_fill(3, ARRAY[16]));\n");
wait_until($node, "SELECT count(*) = 2 $workers AND wait_event = 'advisory'");

is($node->safe_psql('postgres', batch('plain') . $stats),
	"$expected\n0", 'with every slot taken, the leader finds the same neighbors');

$node->safe_psql('postgres', "SELECT pg_terminate_backend(min(pid)) $workers");
is($session->query('SELECT 1'), '1', 'a search that loses a worker returns no rows');
like($session->{stderr}, qr/administrator command.*parallel worker/s, 'and says why');
$session->{stderr} = '';

wait_until($node, "SELECT count(*) = 0 $workers");
$holder->quit;
like($session->query_safe(batch('held') . $stats),
	qr/\A$expected\n[12]\z/, 'the session then searches with workers again');

# These divide their work in phases, with a barrier after each.  A worker dies at any time.
my $count_segments = sub {
	return $session->query_safe(
		"SELECT count(*) FROM regexp_matches(pg_read_file('/proc/self/maps'), '/PostgreSQL', 'g')");
};
my $nsegments = $count_segments->();
for my $work ("PERFORM cknn_classify_batch('plain', k => 50)", 'CREATE INDEX ON points USING cknn (x)')
{
	for my $with_leader (('on', 'off') x 3)
	{
		$session->query_until(qr/begun/, "SET parallel_leader_participation = $with_leader;
			\\echo begun\nDO \$\$ BEGIN LOOP $work; END LOOP; END \$\$;\n");

		# A worker that has done its part can be terminated to no effect.
		$node->safe_psql('postgres', "DO \$\$ BEGIN
			WHILE EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'DO%END LOOP; END %'
			              AND state = 'active' AND pid <> pg_backend_pid()) LOOP
				PERFORM pg_sleep(0.03 * random()), pg_stat_clear_snapshot();
				PERFORM pg_terminate_backend(min(pid)) $workers;
			END LOOP;
			END \$\$");
		$session->query('SELECT 1');
		like($session->{stderr}, qr/ERROR|FATAL/, "$work ends when a worker does");
		unlike($session->{stderr}, qr/WARNING/, 'and leaks nothing');
		$session->{stderr} = '';
	}
}
is($count_segments->(), $nsegments, 'no shared memory is left');

$session->quit;
done_testing();
