#!/usr/bin/perl
# pg_upgrade carries models and index files from PostgreSQL 15 to 18.  The library is
# preloaded, and most databases do not have the extension.

use strict;
use warnings;

use CknnTest qw(start_node insert_points create_models answers index_ok);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $conf = <<~'CONF';
	search_path = 'public, ext'
	shared_preload_libraries = 'cknn'
	cknn.probes = 1000
	CONF
my $old = start_node('old', prefix => $ENV{CKNN_PREFIX_15}, conf => $conf);
my $changes = 'DELETE FROM points WHERE id % 3 = 0; VACUUM points;'
  . insert_points('points', 2001, 2500);
my $models = 'SELECT * FROM cknn_models ORDER BY name';

$old->safe_psql('postgres', 'CREATE SCHEMA ext; CREATE EXTENSION cknn SCHEMA ext;' . create_models());
$old->safe_psql('postgres', 'CREATE DATABASE other');
$old->safe_psql('other', 'CREATE TABLE t AS SELECT generate_series(1, 9)');
my $expected = answers($old, 'postgres');
my $expected_models = $old->safe_psql('postgres', $models);
my $old_bindir = $old->config_data('--bindir');
$old->stop;

my $new = PostgreSQL::Test::Cluster->new('new', install_path => $ENV{CKNN_PREFIX_18});
$new->init(extra => [ '--encoding=UTF8', '--locale=C', '--no-data-checksums' ]);
$new->append_conf('postgresql.conf', $conf);

command_ok(
	[ $new->installed_command('pg_upgrade'), '--no-sync',
		'--old-bindir' => $old_bindir,
		'--old-datadir' => $old->data_dir,
		'--old-port' => $old->port,
		'--new-datadir' => $new->data_dir,
		'--new-port' => $new->port,
		'--socketdir' => $new->host ],
	'pg_upgrade');

# Only a failure leaves these behind.
diag slurp_file($_) =~ /^(pg_restore: error.*)/ms
  for glob $new->data_dir . '/pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log';

$new->start;
is(answers($new, 'postgres'), $expected, 'same answers');
is($new->safe_psql('postgres', $models), $expected_models, 'same models');
is($new->safe_psql('other', 'SELECT count(*) FROM t'), 9, 'a database without cknn');

$old->start;
$_->safe_psql('postgres', $changes) for $old, $new;
is(answers($new, 'postgres'), answers($old, 'postgres'), 'same answers after the same writes');
index_ok($new, 'points', 'upgraded');

done_testing();
