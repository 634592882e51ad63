#!/usr/bin/perl
# OpenBLAS, in processes whose address space has no room for its buffer.

use strict;
use warnings;

use CknnTest qw(start_node);
use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use Test::More;

plan skip_all => 'OpenBLAS needs 128 MB only on x86-64'
  if `uname -m` !~ /x86_64/;    ## no critic (ProhibitBacktickOperators)

my $node = start_node('main', conf => 'jit = off');

# Small products need no buffer on some CPUs, so these are large.
$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(200), y int) WITH (parallel_workers = 2);
	INSERT INTO points
	SELECT i, cknn_project(ARRAY[i % 101, i % 103, i % 17], 'gaussian(3,200,0)'), i % 5
	FROM generate_series(1, 1000) i;
	SELECT cknn_create_model('plain', 'classification', 'points', 'x', 'y');
	SQL

sub set_limit
{
	my ($pid, $limit) = @_;

	system_or_bail('prlimit', "--pid=$pid", "--as=$limit:");
	return;
}

sub leave_80_mb
{
	my ($pid) = @_;
	my ($size_kb) = slurp_file("/proc/$pid/status") =~ /^VmSize:\s*(\d+)/m;

	set_limit($pid, ($size_kb + 80 * 1024) * 1024);
	return;
}

my $search = "SELECT count(*) FROM cknn_neighbors_batch('plain', 'points')";
my %jobs = (
	'learning a projection' => "SELECT cknn_learn_projection('learned', 'points', 'x', 50)",
	'the BLAS filter' => $search,
	'an index build' => 'CREATE INDEX ON points USING cknn (x) WITH (clusters = 100)');

sub run_job
{
	my ($name) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	my $pid = $session->query_safe(
		"LOAD 'cknn'; SET cknn.kernel = blas; SET max_parallel_workers_per_gather = 0;"
		  . 'SELECT pg_backend_pid()');

	leave_80_mb($pid);
	$session->query($jobs{$name});
	like($session->{stderr}, qr/out of memory.*OpenBLAS/s, "$name raises an error");
	$session->{stderr} = '';

	# More often than OpenBLAS has slots for buffers
	$session->query(<<~"SQL") if $jobs{$name} eq $search;
		DO \$\$ BEGIN FOR i IN 1..700 LOOP
		    BEGIN EXECUTE \$q\$ $search \$q\$; EXCEPTION WHEN out_of_memory THEN NULL; END;
		END LOOP; END \$\$;
		SQL

	set_limit($pid, 'unlimited');
	$session->query($jobs{$name});
	is($session->{stderr}, '', 'and works once there is room');
	$session->quit;
	return;
}

# First OpenBLAS has yet to be loaded, and then it lacks only its buffer.
run_job($_) for sort keys %jobs;
$node->safe_psql('postgres', 'DROP TABLE learned');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'cknn'");
$node->restart;
run_job($_) for sort keys %jobs;
unlike(slurp_file($node->logfile), qr/OpenBLAS (warning|:)/, 'no slot was leaked');

# New processes inherit the postmaster's limit.
leave_80_mb(slurp_file($node->data_dir . '/postmaster.pid') =~ /\A(\d+)/);

my (undef, undef, $error) = $node->psql('postgres', <<~"SQL");
	SET cknn.kernel = blas;
	SET parallel_setup_cost = 0;
	SET parallel_leader_participation = off;
	$search;
	SQL
like($error, qr/out of memory.*OpenBLAS.*parallel worker/s, 'a worker raises it too');

done_testing();
