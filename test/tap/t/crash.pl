#!/usr/bin/perl
# After kill -9 and recovery, indexes and stored vectors agree with their table.

use strict;
use warnings;

use CknnCrash qw(start_crashing_node crash_during);
use CknnTest qw(insert_points index_ok);
use Test::More;

my $rounds = $ENV{CKNN_CRASH_ROUNDS} // 20;

my $node = start_crashing_node('main');

$node->safe_psql('postgres', <<~'SQL' . insert_points('points', 1, 6000) . <<~'SQL');
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int);
	SQL
	CREATE INDEX points_x ON points USING cknn (x);
	CREATE SEQUENCE ids START 10000;
	SELECT cknn_create_model('small', 'classification', 'points', 'x', 'y', dims => 6);
	CREATE UNLOGGED TABLE scratch AS TABLE points;
	CREATE INDEX scratch_x ON scratch USING cknn (x);
	SQL

my @workloads = (
	{
		name => 'inserts',
		clients => 2,
		scripts => [ "INSERT INTO points (id, x, y)
			SELECT nextval('ids'), x + x, y FROM points WHERE id < 6000 AND random() < 0.01;" ],
		victim => "pg_stat_activity WHERE state = 'active' AND query LIKE 'INSERT%'",
	},
	{
		name => 'VACUUM',
		clients => 1,
		scripts => [ "DELETE FROM points WHERE id >= 10000 AND id % 2 = 0;
			UPDATE points SET x = x - cknn_normalize(x) WHERE random() < 0.1;
			SET vacuum_cost_delay = 1;
			SET vacuum_cost_limit = 20;
			VACUUM (INDEX_CLEANUP on) points;" ],
		victim => "pg_stat_progress_vacuum WHERE phase = 'vacuuming indexes'",
	},
	{
		name => 'an index build',
		clients => 1,
		scripts => [ 'REINDEX INDEX points_x;' ],
		victim => "pg_stat_progress_create_index WHERE phase LIKE '%writing clusters'",
	},
	{
		name => 'cknn_materialize',
		clients => 1,
		scripts => [ "BEGIN;
			DROP VIEW small;
			ALTER TABLE points DROP IF EXISTS z;
			SELECT cknn_create_model('small', 'classification', 'points', 'x', 'y', dims => 6);
			COMMIT;
			SELECT cknn_materialize('small', 'z');" ],
		victim => "pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT cknn_mat%'",
	});

for my $round (1 .. $rounds)
{
	my $workload = $workloads[ ($round - 1) % @workloads ];
	my $name = "round $round, during $workload->{name}";

	$node->safe_psql('postgres', 'CHECKPOINT') if $round % 3 == 0;
	crash_during($node, $workload);

	index_ok($node, 'points', $name);
	is( $node->safe_psql('postgres',
			"SELECT id, distance FROM cknn_neighbors('small', array_fill(3, ARRAY[16]), k => 20);
			 SELECT materialized FROM cknn_models"),
		$node->safe_psql('postgres',
			"SELECT id, cknn_project(x, 'gaussian(16,6,0)') <->
			            cknn_project(array_fill(3, ARRAY[16]), 'gaussian(16,6,0)')
			 FROM points ORDER BY 2, 1 LIMIT 20;
			 SELECT count(*) = 1 FROM pg_attribute
			 WHERE attrelid = 'points'::regclass AND attname = 'z'"),
		"$name: the model agrees with a scan, and has its column or none");
}

is($node->safe_psql('postgres', 'SELECT count(*) FROM scratch'),
	0, 'a crash empties an unlogged table');
index_ok($node, 'scratch', 'unlogged, emptied');
$node->safe_psql('postgres', insert_points('scratch', 1, 2000));
index_ok($node, 'scratch', 'unlogged, filled again');

done_testing();
