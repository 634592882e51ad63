#!/usr/bin/perl
# What each release stored is still read, and predicts the same.  See CONTRIBUTING.md.

use strict;
use warnings;

use CknnTest qw(start_node insert_points index_ok reorganized);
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

ok(-d "fixtures/$_", "release $_ has fixtures") for qw(0.1.0 0.2.0 0.3.0);

my $members = "SELECT pg_describe_object(classid, objid, 0) AS member,
	       (SELECT pg_get_functiondef(oid) FROM pg_proc
	        WHERE tableoid = classid AND oid = objid AND prokind <> 'a'),
	       (SELECT pg_get_viewdef(oid) FROM pg_class WHERE tableoid = classid AND oid = objid)
	FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
	ORDER BY member";

reset_database($current);
my $fresh_members = $node->safe_psql('postgres', $members);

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

# What a user built on the extension's objects, and the models' definitions
my $dependents = <<~'SQL';
	CREATE VIEW my_models AS SELECT name, source, features, k, vector_column FROM cknn_models;
	CREATE VIEW my_description AS SELECT * FROM cknn_describe_model('plain'::regclass);
	CREATE VIEW my_rows AS SELECT id, target, vector FROM learned;
	CREATE VIEW my_labels AS
	    SELECT id, c.*, cknn_predict_value('learned', x)
	    FROM points, cknn_classify('plain', x) c WHERE id < 9;
	CREATE VIEW my_scores AS SELECT * FROM cknn_evaluate('angles') WHERE metric = 'accuracy';
	REVOKE ALL ON FUNCTION cknn_describe_model, cknn_tune FROM PUBLIC;
	REVOKE SELECT ON cknn_models FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION cknn_tune TO pg_monitor;
	GRANT SELECT ON cknn_models, plain TO pg_monitor;
	SQL
my $observed = <<~'SQL';
	SELECT * FROM my_models ORDER BY name;
	TABLE my_description;
	SELECT md5(array_agg(r ORDER BY id)::text) FROM my_rows r;
	SELECT * FROM my_labels ORDER BY id;
	TABLE my_scores;
	SELECT proname, proacl FROM pg_proc WHERE proname LIKE 'cknn%' AND proacl IS NOT NULL ORDER BY 1;
	SELECT relname, relacl FROM pg_class WHERE relname IN ('cknn_models', 'plain') ORDER BY 1;
	SQL
my $definitions = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid IN
	(SELECT attrelid FROM pg_attribute WHERE attname = 'settings' AND attrelid > 16384)
	ORDER BY relname";
my $rewrite = "SELECT cknn_alter_model(model, '{}') FROM cknn_models";

# The format number of each cknn index, from its metapage
my $formats = <<~'SQL';
	SELECT DISTINCT get_byte(page, 24) + get_byte(page, 27)
	FROM pg_class c JOIN pg_am a ON a.oid = relam, get_raw_page(c.oid::regclass::text, 0) page
	WHERE amname = 'cknn';
	SQL

# Between installing the files and updating the extension, all but models must work.
sub before_update_ok
{
	my ($version) = @_;

	for my $call ("SELECT cknn_predict_label('plain', x) FROM points",
		"SELECT cknn_classify_batch('plain')", 'TABLE cknn_models',
		"SELECT cknn_create_model('new', 'regression', 'points', 'x', 'y')",
		"SELECT cknn_alter_model('plain', '{}')", "SELECT cknn_materialize('refined')")
	{
		my (undef, undef, $error) = $node->psql('postgres', $call);

		like($error, qr/is at version \Q$version\E.*\nHINT:  Run ALTER EXTENSION cknn UPDATE/,
			"$version: $call asks for the update");
	}

	$node->safe_psql('postgres', <<~'SQL' . insert_points('grown', 1, 2000) . <<~'SQL');
		CREATE SCHEMA scratch; CREATE EXTENSION pageinspect SCHEMA scratch;
		CREATE TABLE grown (LIKE points INCLUDING GENERATED);
		CREATE INDEX grown_x ON grown USING cknn (x);
		SQL
		CREATE INDEX ON grown USING cknn (z);
		CREATE UNLOGGED TABLE unlogged AS TABLE grown;
		CREATE INDEX ON unlogged USING cknn (x);
		SQL
	my $has_old_format = $version eq '0.1.0';

	is(reorganized($node, 'grown'), $has_old_format ? 0 : 1,
		"$version: VACUUM reorganizes only within a format");
	index_ok($node, 'grown', "$version: written to before the update");
	is($node->safe_psql('postgres', "SET search_path = scratch, public; $formats"),
		$has_old_format ? 1 : 2, "$version: indexes keep that release's format");
	$node->safe_psql('postgres', 'DROP SCHEMA scratch CASCADE; DROP TABLE unlogged');
	return;
}

sub update_ok
{
	my ($folder, $version) = @_;

	reset_database($current);
	$node->safe_psql('postgres', slurp_file("$folder/dump.sql") . "RESET ALL; $dependents");
	my $before = $node->safe_psql('postgres', $observed);

	reset_database($version);
	$node->safe_psql('postgres', slurp_file("$folder/dump.sql") . "RESET ALL; $dependents");
	my $old_definitions = $node->safe_psql('postgres', $definitions);

	before_update_ok($version);
	my (undef, undef, $warnings) = $node->psql('postgres', 'ALTER EXTENSION cknn UPDATE', on_error_die => 1);
	is(join(' ', $warnings =~ /WARNING:  every role can still read what model "(\w+)"/g),
		$version eq '0.1.0' ? 'learned refined' : 'learned mixed refined trained',
		"$version: the update warns of each public fit");
	is(reorganized($node, 'grown'), $version eq '0.1.0' ? 1 : 0,
		"$version: the update lets VACUUM convert an index");
	index_ok($node, 'grown', "$version: after the update");
	is($node->safe_psql('postgres', $members), $fresh_members,
		"$version: an update gives the objects of a new installation");
	output_ok($folder, "$version: updated models predict the same");
	is($node->safe_psql('postgres', $definitions), $old_definitions, "$version: an update keeps models");
	is($node->safe_psql('postgres', $observed), $before,
		"$version: an update keeps users' views and grants");

	(undef, undef, $warnings) = $node->psql('postgres', $rewrite, on_error_die => 1);
	my @steps = $warnings =~ /HINT:  Run (ALTER TABLE \S+ DROP z), and then (cknn_materialize\(.*?\))/g;
	is(@steps / 2, $version eq '0.1.0' ? 1 : 3, "$version: altering names each column to drop");
	output_ok($folder, "$version: altered models predict the same");
	is($node->safe_psql('postgres', $observed), $before,
		"$version: altering keeps options, users' views and grants");

	my $public = "SELECT count(*) FROM (
		SELECT pg_get_viewdef(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace
		UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index
		UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid <> 'grown'::regclass
		UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '^cknn') d (definition)
		WHERE definition ~ 'matrix\\(|\"shift|class_sizes|scores|t2|cknn_fill\\(|cknn_numbers_'";
	my $predictions = join '', grep { /cknn_\w+_batch/ } split /^$/m, slurp_file("$folder/predict.sql");
	$predictions =~ s/^SELECT id, md5.*//m;
	my $answers = $node->safe_psql('postgres', $predictions);

	isnt($node->safe_psql('postgres', $public), 0, "$version: the columns show their fits");
	$node->safe_psql('postgres', 'ALTER TABLE grown DROP z');
	while (my ($drop, $materialize) = splice @steps, 0, 2)
	{
		$node->safe_psql('postgres', "$drop; SELECT $materialize");
	}
	is($node->safe_psql('postgres', $public), 0, "$version: those steps leave nothing public");
	is($node->safe_psql('postgres', $predictions), $answers, "$version: and change no answer");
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

for my $folder (grep { -d } glob 'fixtures/*')
{
	my $version = basename($folder);

	if ($version ne $current)
	{
		update_ok($folder, $version);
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
		is(reorganized($node, 'points'), 1, "$version: VACUUM reorganizes old pages");
		index_ok($node, 'points', "$version: old pages, reorganized");
	}
}

done_testing();
