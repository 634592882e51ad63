#!/usr/bin/perl
# Models and indexes survive pg_dump and binary COPY, whoever runs them.

use strict;
use warnings;

use CknnTest qw(start_node create_models answers);
use Test::More;

# Dumps set their own search path, so a restore cannot rely on this one.
my $node = start_node('main', conf => "search_path = 'public, ext'\n");
my $folder = $node->basedir;

$node->safe_psql('postgres',
	'CREATE ROLE admin LOGIN SUPERUSER; CREATE ROLE alice LOGIN; CREATE DATABASE original OWNER alice');
$node->safe_psql('original',
	'SET ROLE alice; CREATE SCHEMA ext; CREATE EXTENSION cknn SCHEMA ext;' . create_models());

my $catalog = "SELECT * FROM cknn_models ORDER BY name;
	SELECT * FROM cknn_projections;
	SELECT proname, proowner::regrole, md5(prosrc) FROM pg_proc
	WHERE starts_with(proname, 'cknn_numbers_') ORDER BY proname;
	SELECT relname, relowner::regrole, reloptions, pg_get_indexdef(oid) FROM pg_class
	WHERE relnamespace = 'public'::regnamespace ORDER BY relname";
my $expected = answers($node, 'original');

for my $user (qw(admin alice))
{
	for my $format (qw(plain directory))
	{
		my $name = "${user}_$format";
		my $dump = "$folder/$name";
		my @jobs = $format eq 'plain' ? () : '--jobs=2';
		my @restore = $format eq 'plain'
		  ? (qw(psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file), $dump)
		  : (qw(pg_restore --exit-on-error), @jobs, $dump);

		$node->safe_psql('postgres', "CREATE DATABASE $name OWNER alice");
		$node->command_ok(
			[ 'pg_dump', "--username=$user", "--format=$format", @jobs, "--file=$dump",
				'original' ], "$name: dump");
		$node->command_ok([ @restore, "--username=$user", "--dbname=$name" ], "$name: restore");

		is(answers($node, $name), $expected, "$name: same answers");
		is($node->safe_psql($name, $catalog), $node->safe_psql('original', $catalog),
			"$name: same definitions and owners");
	}
}

$node->command_ok(
	[ qw(pg_restore --exit-on-error --clean --username=alice --dbname=alice_directory),
		"$folder/alice_directory" ], 'restore with --clean');
is(answers($node, 'alice_directory'), $expected, '--clean: same answers');

# With no fits, rows load, and the models say what they need.
$node->safe_psql('postgres', 'CREATE DATABASE bare OWNER alice');
$node->command_ok([ qw(pg_restore --exit-on-error --schema-only --dbname=bare), "$folder/admin_directory" ],
	'restore the schema alone');
$node->command_ok(
	[ qw(pg_restore --exit-on-error --data-only --table=points --table=homes --dbname=bare),
		"$folder/admin_directory" ], 'load the sources');
my (undef, undef, $error) = $node->psql('bare', "SELECT cknn_predict_value('private', array_fill(3, '{16}'))");
like($error, qr/model "private" needs training.*HINT:  Run cknn_train/s, 'a prediction says what to do');

$node->command_ok(
	[ qw(pg_restore --exit-on-error --data-only --dbname=bare), "$folder/admin_directory",
		map { "--table=${_}_fit" } qw(learned private mixed trained) ], 'load the fits');
is($node->safe_psql('bare', 'SELECT name FROM cknn_models WHERE NOT indexed ORDER BY 1'),
	"mixed\nprivate\ntrained", 'the indexes that missed rows are not used');
$node->safe_psql('bare', 'REINDEX TABLE points; REINDEX TABLE homes');
is(answers($node, 'bare'), $expected, 'in two steps: same answers');

$node->safe_psql('original', <<~"SQL");
	COPY points TO '$folder/points' (FORMAT binary);
	TRUNCATE points;
	COPY points FROM '$folder/points' (FORMAT binary);
	SQL
is(answers($node, 'original'), $expected, 'binary COPY into an indexed table: same answers');

done_testing();
