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
	CREATE PUBLICATION everything FOR TABLE points, homes, projections, unkeyed;
	SQL

my $schema = $publisher->basedir . '/schema.sql';
$publisher->command_ok([ 'pg_dump', '--schema-only', '--no-publications', '--file', $schema ],
	'dump the schema');
$subscriber->safe_psql('postgres', "\\i $schema");
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION everything CONNECTION '$source' PUBLICATION everything");
$subscriber->wait_for_subscription_sync($publisher, 'everything');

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

done_testing();
