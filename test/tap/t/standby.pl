#!/usr/bin/perl
# A hot standby replays the index page for page, and predicts with it.

use strict;
use warnings;

use CknnTest qw(start_node insert_points create_models answers index_ok);
use PostgreSQL::Test::Cluster;
use Test::More;

# With this, the standby stops at the first page that differs from the primary's.
my $primary = start_node('primary', streaming => 1, conf => <<~'CONF');
	wal_consistency_checking = generic
	wal_keep_size = 1GB
	shared_buffers = 16MB
	CONF
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my @steps = (
	[ 'a build', 'CREATE EXTENSION cknn;' . create_models() ],
	[ 'inserts', insert_points('points', 2001, 2600) ],
	[ 'VACUUM', 'DELETE FROM points WHERE id % 3 = 0; VACUUM points' ],
	[ 'reuse of space', insert_points('points', 2601, 3000) ],
	[ 'reuse of pages', insert_points('points', 3001, 3400) . 'VACUUM points' ],
	[ 'an altered model', q{SELECT cknn_alter_model('plain', '{"weights": "distance"}')} ],
	[ 'a new fit', q{SELECT cknn_alter_model('private', '{"dims": 6}')} ],
	[ 'inserts into an empty index', 'TRUNCATE points;' . insert_points('points', 1, 400) ],
	[ 'its first clusters', 'VACUUM points' ],
	[ 'REINDEX', 'REINDEX TABLE CONCURRENTLY points' ]);

# This session's cached model and clusters must follow the primary's changes too.
my $session = $standby->background_psql('postgres');
my $search = "SET enable_seqscan = off;
	SELECT * FROM cknn_neighbors('plain', array_fill(3, ARRAY[16]));
	SELECT * FROM cknn_neighbors('private', array_fill(3, ARRAY[16]))";

for my $step (@steps)
{
	my ($name, $sql) = @{$step};

	$primary->safe_psql('postgres', $sql);
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('insert'));
	is(answers($standby, 'postgres'), answers($primary, 'postgres'), "$name: same answers");
	is($session->query_safe($search), $primary->safe_psql('postgres', $search),
		"$name: same answers in an old session");
	index_ok($standby, 'points', $name);
}
$session->quit;

$standby->promote;
$standby->safe_psql('postgres', insert_points('points', 401, 800));
index_ok($standby, 'points', 'promoted');

done_testing();
