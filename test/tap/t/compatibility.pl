#!/usr/bin/perl
# What each release stored is still read, and predicts the same.  See docs/upgrading.md.

use strict;
use warnings;

use CknnTest qw(start_node insert_points index_ok);
use Config;
use File::Basename;
use File::Copy;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');

# A page's LSN must not lie ahead of the WAL.  The fixtures' are in its first segment.
$node->safe_psql('postgres', 'SELECT pg_switch_wal()');

my $current = $node->safe_psql('postgres',
	"SELECT default_version FROM pg_available_extensions WHERE name = 'cknn'");

ok(-d "fixtures/$current", 'this version has fixtures');

my $members = "SELECT pg_describe_object(classid, objid, 0) AS member,
	       (SELECT pg_get_functiondef(oid) FROM pg_proc
	        WHERE tableoid = classid AND oid = objid AND prokind <> 'a'),
	       (SELECT pg_get_viewdef(oid) FROM pg_class WHERE tableoid = classid AND oid = objid)
	FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
	ORDER BY member";

sub reset_database
{
	my ($version) = @_;

	$node->safe_psql('template1', 'DROP DATABASE postgres; CREATE DATABASE postgres');
	$node->safe_psql('postgres', "CREATE EXTENSION cknn VERSION '$version'");
	return;
}

sub output_ok
{
	my ($folder, $name) = @_;

	is($node->safe_psql('postgres', slurp_file("$folder/predict.sql")) . "\n",
		slurp_file("$folder/predict.out"), $name);
	return;
}

# Puts the fixture's pages under the table and indexes that the dump made.
sub swap_in_pages
{
	my ($folder) = @_;
	my %paths;

	$node->safe_psql('postgres', 'TRUNCATE points, samples');
	for my $file (glob "$folder/*.pages")
	{
		my $relation = basename($file, '.pages');

		$paths{$file} = $node->safe_psql('postgres', "SELECT pg_relation_filepath('$relation')");
	}
	$node->stop;
	copy($_, $node->data_dir . "/$paths{$_}") or die "could not copy $_: $!\n" for keys %paths;
	$node->start;
	return;
}

reset_database($current);
my $fresh_members = $node->safe_psql('postgres', $members);

for my $folder (grep { -d } glob 'fixtures/*')
{
	my $version = basename($folder);

	if ($version ne $current)
	{
		reset_database($version);
		$node->safe_psql('postgres', slurp_file("$folder/dump.sql"));
		$node->safe_psql('postgres', 'ALTER EXTENSION cknn UPDATE');
		is($node->safe_psql('postgres', $members), $fresh_members,
			"$version: an update gives the objects of a new installation");
		output_ok($folder, "$version: updated models predict the same");
	}

	reset_database($current);
	$node->safe_psql('postgres', slurp_file("$folder/dump.sql"));
	output_ok($folder, "$version: the dump predicts the same");

	$node->safe_psql('postgres',
		"TRUNCATE points, samples;
		 \\copy points FROM '$folder/points.copy' (FORMAT binary)
		 \\copy samples FROM '$folder/samples.copy' (FORMAT binary)");
	output_ok($folder, "$version: binary COPY files predict the same");

  SKIP:
	{
		skip 'the pages are 8 kB, 64-bit and little-endian', 1
		  if $Config{byteorder} ne '12345678'
		  || $Config{ptrsize} != 8
		  || $node->safe_psql('postgres', 'SHOW block_size') != 8192;

		swap_in_pages($folder);
		output_ok($folder, "$version: the pages predict the same");
		index_ok($node, 'points', "$version: old pages");

		$node->safe_psql('postgres',
			'DELETE FROM points WHERE id % 3 = 0; VACUUM points;'
			  . insert_points('points', 1001, 1300));
		index_ok($node, 'points', "$version: old pages, written to");
	}
}

done_testing();
