#!/usr/bin/perl
# A subscriber computes its own stored vectors and indexes, and predicts the same.

use strict;
use warnings;

use CknnTest qw(start_node insert_points create_models answers wait_until);
use Test::More;

my $publisher = start_node('publisher', streaming => 'logical');
my $subscriber = start_node('subscriber');
my $source = $publisher->connstr . ' dbname=postgres';

$publisher->safe_psql('postgres', 'CREATE EXTENSION cknn;' . create_models() . <<~'SQL');
	CREATE TABLE projections (x cvector, p cknn_projection);
	INSERT INTO projections VALUES ('[1e-45,-0]', 'sparse(9,3,-1,0.1)');
	INSERT INTO projections SELECT '[2]', projection FROM cknn_models WHERE name = 'learned';
	CREATE TABLE unkeyed (x cvector);
	ALTER TABLE unkeyed REPLICA IDENTITY FULL;
	CREATE PUBLICATION everything FOR ALL TABLES;
	SQL

my $schema = $publisher->basedir . '/schema.sql';
$publisher->command_ok([ 'pg_dump', '--schema-only', '--no-publications', '--file', $schema ],
	'dump the schema');
$subscriber->safe_psql('postgres', "\\i $schema");
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION everything CONNECTION '$source' PUBLICATION everything");
$subscriber->wait_for_subscription_sync($publisher, 'everything');

# A source may be copied before its fit, and its index then lacks those rows.
$subscriber->safe_psql('postgres', "SELECT cknn_materialize(model) FROM cknn_models WHERE NOT indexed");

sub same_ok
{
	my ($name) = @_;
	my $rows = 'TABLE points ORDER BY id; TABLE projections ORDER BY x, p::text; TABLE unkeyed ORDER BY x';

	$publisher->wait_for_catchup('everything');
	is($subscriber->safe_psql('postgres', $rows), $publisher->safe_psql('postgres', $rows),
		"$name: same rows");
	is(answers($subscriber, 'postgres'), answers($publisher, 'postgres'), "$name: same answers");
	return;
}

same_ok('first copy');

my $first = 2001;
for my $binary (qw(false true))
{
	my $sender = $publisher->safe_psql('postgres', 'SELECT pid FROM pg_stat_replication');

	# The new format applies once the subscriber has connected again.
	if ($binary eq 'true')
	{
		$subscriber->safe_psql('postgres', 'ALTER SUBSCRIPTION everything SET (binary = true)');
		wait_until($publisher, "SELECT pid <> $sender FROM pg_stat_replication");
	}
	$publisher->safe_psql('postgres', insert_points('points', $first, $first + 199) . <<~"SQL");
		UPDATE points SET x = x + x WHERE id % 7 = 0;
		DELETE FROM points WHERE id % 11 = 0;
		INSERT INTO projections SELECT x + x + x, p FROM projections;
		INSERT INTO unkeyed SELECT x FROM points WHERE id BETWEEN $first AND $first + 9;
		DELETE FROM unkeyed WHERE x = (TABLE unkeyed ORDER BY x LIMIT 1);
		SQL
	same_ok("binary = $binary");
	$first += 200;
}

# The subscriber goes on with the fit that it has, and can then take the new one.
my $before = answers($subscriber, 'postgres');
$publisher->safe_psql('postgres', <<~'SQL');
	SELECT count(*) FROM cknn_train('private', 'regression', 'points', 'x', 'y',
	    '{"replace": true, "dims": 5, "method": "pca", "k": 5, "scale": "standard"}');
	INSERT INTO unkeyed VALUES ('[7]');
	SQL
$publisher->wait_for_catchup('everything');
is($subscriber->safe_psql('postgres', "SELECT count(*) FROM unkeyed WHERE x = '[7]'"), 1,
	'the subscription goes on after training');
is(answers($subscriber, 'postgres'), $before, 'the subscriber keeps its model');

my $view = $publisher->safe_psql('postgres', "SELECT pg_get_viewdef('private')");
$subscriber->safe_psql('postgres',
	"CREATE OR REPLACE VIEW private WITH (security_invoker) AS $view SELECT cknn_materialize('private')");
same_ok('with the new view');

my (undef, undef, $warning) = $publisher->psql('postgres', "SELECT cknn_calibrate('plain')");
like($warning, qr/WARNING:  new table "plain_fit".* is published/, 'a new fit warns');
my ($create) = $warning =~ /run (CREATE TABLE .*), and then/;
$subscriber->safe_psql('postgres', "$create; ALTER SUBSCRIPTION everything REFRESH PUBLICATION");
$subscriber->wait_for_subscription_sync($publisher, 'everything');
is($subscriber->safe_psql('postgres', 'TABLE plain_fit ORDER BY chunk'),
	$publisher->safe_psql('postgres', 'TABLE plain_fit ORDER BY chunk'), 'its steps work');

done_testing();
