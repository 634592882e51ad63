#!/usr/bin/perl
# Long work can be cancelled or timed out, and leaves its session fit for more.

use strict;
use warnings;

use CknnTest qw(start_node wait_until);
use Test::More;

my $node = start_node('main', conf => "cknn.progress_interval = 0\n");
$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION cknn;
	CREATE TABLE points WITH (parallel_workers = 2) AS
	SELECT i AS id, i % 5 AS y, cknn_project(ARRAY[i % 101, i % 103, i % 17, i % 7],
	                                         'gaussian(4,128,0)') AS x
	FROM generate_series(1, 40000) i;
	ALTER TABLE points ADD PRIMARY KEY (id);
	CREATE TABLE wide AS
	SELECT id, cknn_project(x, 'gaussian(128,1500,0)') AS x FROM points WHERE id <= 1500;
	CREATE TABLE checked AS SELECT id, x FROM points;
	CREATE INDEX checked_x ON checked USING cknn (x) WITH (clusters = 4);

	SELECT cknn_create_model(name, 'classification', 'points', 'x', 'y', metric => metric)
	FROM (VALUES ('plain', 'euclidean'), ('manhattan', 'manhattan'),
	             ('chebyshev', 'chebyshev'), ('minkowski', 'minkowski(2.5)')) m (name, metric);
	SELECT cknn_create_model('indexed', 'regression', 'checked', 'x', 'id', id => 'id');
	SELECT cknn_create_model('refined', 'classification', 'points', 'x', 'y',
	                         dims => 4, candidates => 5000);
	SQL

my $workers = 'SET LOCAL max_parallel_workers_per_gather = 2; SET LOCAL parallel_setup_cost = 0';
my @cases = (
	[ 'batch', "PERFORM cknn_classify_batch('plain')" ],
	[ 'BLAS', "SET LOCAL cknn.kernel = blas; PERFORM cknn_classify_batch('plain')" ],
	[ 'workers', "$workers; PERFORM cknn_classify_batch('minkowski')" ],
	(map { [ $_, "PERFORM cknn_classify_batch('$_')" ] }
		qw(manhattan chebyshev minkowski refined)),
	[ 'calls per row', "PERFORM cknn_predict_label('minkowski', x) FROM points" ],
	[ 'matrix', "PERFORM cknn_project(array_fill(1, ARRAY[8192]),
		format('gaussian(8192,8192,%s)', lap)::cknn_projection)" ],
	[ 'PCA', "PERFORM cknn_learn_projection('learned' || lap, 'wide', 'x', 1200)" ],
	[ 'tune', "PERFORM cknn_tune('plain', sample => 40000)" ],
	[ 'train', "PERFORM cknn_train('trained' || lap, 'classification', 'points', 'x', 'y')" ],
	[ 'supervised', "PERFORM cknn_create_model('learned' || lap, 'classification', 'points',
		'x', 'y', method => 'supervised')" ],
	[ 'network', "PERFORM cknn_create_model('learned' || lap, 'classification', 'points',
		'x', 'y', method => 'network')" ],
	[ 'diagnose', "PERFORM cknn_diagnose('minkowski')" ],
	[ 'evaluate', "PERFORM cknn_evaluate('minkowski')" ],
	[ 'index build', 'CREATE INDEX ON points USING cknn (x) WITH (clusters = 2048)' ],
	[ 'indexed batch',
		"$workers; SET LOCAL enable_seqscan = off; PERFORM cknn_regress_batch('indexed')" ],
	[ 'index check', "PERFORM cknn_check_index('checked_x')" ]);

my $session = $node->background_psql('postgres', on_error_stop => 0);
$session->set_query_timer_restart;
my $pid = $session->query_safe(
	'SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid()');

# A row is its own nearest neighbor.
my $probe = "SELECT n.id, distance FROM points p, cknn_neighbors('plain', x, k => 1) n
	WHERE p.id = 77";

# Also shows that no buffer pin, file or snapshot leaked, which would be a WARNING.
sub ended_with
{
	my ($reason, $name) = @_;

	is($session->query("RESET statement_timeout; $probe"), '77|0', "$name: session goes on");
	like($session->{stderr}, qr/\A[^\n]*ERROR: +canceling statement due to $reason/,
		"$name: $reason");
	unlike($session->{stderr}, qr/WARNING/, "$name: no warning");
	$session->{stderr} = '';
	return;
}

for my $case (@cases)
{
	my ($name, $work) = @{$case};

	# The loop keeps a fast machine from finishing first.
	my $endless = "DO \$\$ BEGIN FOR lap IN 1..1e9 LOOP $work; END LOOP; END \$\$;\n";

	$session->query_until(qr/begun/, "SET statement_timeout = 300;\n\\echo begun\n$endless");
	ended_with('statement timeout', $name);

	$session->query_until(qr/begun/, "\\echo begun\n$endless");
	wait_until($node, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
		WHERE pid = $pid AND state = 'active' AND now() - query_start > '0.7 s'");
	ended_with('user request', $name);
}

# A matrix that was cached half made would project to other numbers.
my $project = "SELECT cknn_project(array_fill(1, ARRAY[8192]), 'gaussian(8192,2048,0)')";
$session->query("SET statement_timeout = 50; $project");
ended_with('statement timeout', 'half a matrix');
is($session->query_safe($project), $node->safe_psql('postgres', $project),
	'half a matrix is not kept');

$session->quit;
done_testing();
