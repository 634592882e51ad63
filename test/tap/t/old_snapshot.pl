#!/usr/bin/perl
# Under old_snapshot_threshold, an index scan fails rather than miss rows that are gone.

use strict;
use warnings;

use CknnTest qw(start_node);
use Test::More;

my $node = start_node('main');

plan skip_all => 'this version has no old_snapshot_threshold'
  if $node->pg_version >= 17;
$node->append_conf('postgresql.conf', "old_snapshot_threshold = 0\nenable_sort = off");
$node->restart;
$node->safe_psql('postgres', 'CREATE EXTENSION cknn');

my $nearest = "SELECT id FROM line ORDER BY x <-> '[0,1]'";

# The reader runs $before, others delete rows 3 to 9 and vacuum, and then it runs $after.
sub is_too_old
{
	my ($cleanup, $before, $after) = @_;
	my $reader = $node->background_psql('postgres', on_error_stop => 0);

	$node->safe_psql('postgres', <<~'SQL');
		DROP TABLE IF EXISTS line CASCADE;
		CREATE TABLE line (id int, x cvector(2));
		CREATE INDEX line_x ON line USING cknn (x);
		INSERT INTO line SELECT i, ARRAY[greatest(i, 10), 1] FROM generate_series(1, 1000) i;
		SELECT cknn_create_model('model', 'regression', 'line', 'x', 'id');
		SQL
	$reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $before");
	$node->safe_psql('postgres', 'DELETE FROM line WHERE id BETWEEN 3 AND 9');

	# The threshold trails the newest snapshot by up to five seconds.
	$node->safe_psql('postgres', <<~"SQL");
		SELECT pg_sleep(6);
		SELECT pg_current_xact_id();
		VACUUM (INDEX_CLEANUP $cleanup) line;
		SQL
	$reader->query($after);
	like($reader->{stderr}, qr/snapshot too old/, "$after, with index cleanup $cleanup");
	$reader->quit;
	return;
}

for my $cleanup (qw(on off))
{
	is_too_old($cleanup, 'SELECT 1', "$nearest LIMIT 5");
}
is_too_old('on', 'SELECT 1', "SELECT * FROM cknn_neighbors('model', '[0,1]'::cvector)");
is_too_old('on', 'SELECT 1', "SELECT cknn_check_index('line_x')");

# The first ten rows tie, so all have been measured by the time that one is returned.
is_too_old('off', "DECLARE near CURSOR FOR $nearest; FETCH near", 'FETCH 9 FROM near');

done_testing();
