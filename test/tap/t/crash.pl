#!/usr/bin/perl
# After kill -9 and recovery, indexes and stored vectors agree with their table.

use strict;
use warnings;

use CknnTest qw(start_node insert_points index_ok wait_until);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $rounds = $ENV{CKNN_CRASH_ROUNDS} // 20;

# With so few buffers, some pages reach the disk before a crash and some do not.
my $node = start_node('main', conf => <<~'CONF');
	restart_after_crash = on
	shared_buffers = 1MB
	wal_level = replica
	CONF

$node->safe_psql('postgres', <<~'SQL' . insert_points('points', 1, 6000) . <<~'SQL');
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int);
	SQL
	CREATE INDEX points_x ON points USING cknn (x);
	CREATE SEQUENCE ids START 10000;
	SELECT cknn_create_model('small', 'classification', 'points', 'x', 'y', dims => 6);
	CREATE UNLOGGED TABLE scratch AS TABLE points;
	CREATE INDEX scratch_x ON scratch USING cknn (x);

	-- Polls from within, since a new connection for each look would miss short phases.
	CREATE FUNCTION await(query text) RETURNS int LANGUAGE plpgsql AS $$
	DECLARE
	    pid int;
	BEGIN
	    WHILE pid IS NULL LOOP
	        PERFORM pg_sleep(0.001), pg_stat_clear_snapshot();
	        EXECUTE query INTO pid;
	    END LOOP;
	    RETURN pid;
	END $$;
	SQL

# Each has a pgbench script, its number of clients, and where to find the one to kill.
my @workloads = (
	{
		name => 'inserts',
		clients => 2,
		script => "INSERT INTO points (id, x, y)
			SELECT nextval('ids'), x + x, y FROM points WHERE id < 6000 AND random() < 0.01;",
		victim => "pg_stat_activity WHERE state = 'active' AND query LIKE 'INSERT%'",
	},
	{
		name => 'VACUUM',
		clients => 1,
		script => "DELETE FROM points WHERE id >= 10000 AND id % 2 = 0;
			UPDATE points SET x = x - cknn_normalize(x) WHERE random() < 0.1;
			SET vacuum_cost_delay = 1;
			SET vacuum_cost_limit = 20;
			VACUUM (INDEX_CLEANUP on) points;",
		victim => "pg_stat_progress_vacuum WHERE phase = 'vacuuming indexes'",
	},
	{
		name => 'an index build',
		clients => 1,
		script => 'REINDEX INDEX points_x;',
		victim => "pg_stat_progress_create_index WHERE phase LIKE '%writing clusters'",
	},
	{
		name => 'cknn_materialize',
		clients => 1,
		script => "BEGIN;
			DROP VIEW small;
			ALTER TABLE points DROP IF EXISTS z;
			SELECT cknn_create_model('small', 'classification', 'points', 'x', 'y', dims => 6);
			COMMIT;
			SELECT cknn_materialize('small', 'z');",
		victim => "pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT cknn_mat%'",
	});

for my $workload (@workloads)
{
	$workload->{file} = $node->basedir . "/$workload->{name}.sql";
	append_to_file($workload->{file}, $workload->{script} =~ s/^\s+//gmr);
}

sub crash_during
{
	my ($workload) = @_;
	my $log_offset = -s $node->logfile;
	my $output;
	my $pgbench = IPC::Run::start(
		[ 'pgbench', '--no-vacuum', "--file=$workload->{file}", "--client=$workload->{clients}",
			"--time=$PostgreSQL::Test::Utils::timeout_default", $node->connstr('postgres') ],
		'>&', \$output);
	my $pid = $node->safe_psql('postgres',
		"SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s';
		 SELECT pg_sleep(random() * 0.3);
		 SELECT await(\$\$SELECT pid FROM $workload->{victim}\$\$)") =~ s/\s//gr;
	sleep(rand 0.01);
	kill 'KILL', $pid or die "could not kill backend $pid: $!\n";
	$pgbench->finish;
	$node->wait_for_log(qr/\(PID $pid\) was terminated by signal 9.*ready to accept/s,
		$log_offset);
	wait_until($node, 'SELECT true');
	return;
}

for my $round (1 .. $rounds)
{
	my $workload = $workloads[ ($round - 1) % @workloads ];
	my $name = "round $round, during $workload->{name}";

	$node->safe_psql('postgres', 'CHECKPOINT') if $round % 3 == 0;
	crash_during($workload);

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
