#!/usr/bin/perl
# A standby's cursors and old snapshots see the same rows after the primary reorganizes.

use strict;
use warnings;

use CknnTest qw(start_node reorganized wait_until);
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node('primary', streaming => 1, conf => "enable_sort = off\n");

# Row i is at i.
$primary->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION cknn;
	CREATE FUNCTION gate(x cvector) RETURNS cvector IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM pg_advisory_xact_lock_shared(1) WHERE current_query() LIKE 'VACUUM%';
	    RETURN x;
	END $$;
	CREATE TABLE line (id int, x cvector(1)) WITH (fillfactor = 50);
	INSERT INTO line SELECT i, ARRAY[i] FROM generate_series(1, 2000) i;
	CREATE INDEX line_x ON line USING cknn (gate(x)) WITH (clusters = 10);
	SQL
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $nearest = "SELECT id FROM line ORDER BY gate(x) <-> '[0]'";
my $begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;';
my $holder = $primary->background_psql('postgres');
my $reader = $standby->background_psql('postgres');

sub catch_up
{
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('insert'));
	return;
}

# The holder's snapshot keeps VACUUM from work on the table that conflicts with the reader's.
$holder->query_safe($begin);
is($reader->query_safe("BEGIN; DECLARE near CURSOR FOR $nearest; FETCH 3 near"),
	"1\n2\n3", 'a cursor begins');
for my $lap (1 .. 3)
{
	$primary->safe_psql('postgres',
		'INSERT INTO line SELECT -i, ARRAY[-i] FROM generate_series(1, 500) i');
	is(reorganized($primary, 'line'), 1, "the primary reorganizes, $lap of 3");
}
catch_up();
is($reader->query_safe('FETCH ALL near; COMMIT'), join("\n", 4 .. 2000),
	'the cursor goes on, though its pages were reused');
$holder->query_safe('COMMIT');

# Rows die after VACUUM has passed them in the table, so only the index loses them.  Without
# the fillfactor their pages have room, so reading one does not prune it.
$holder->query_safe("SELECT pg_advisory_lock(1); $begin");
$reader->query_safe($begin);
$primary->safe_psql('postgres', <<~'SQL');
	DELETE FROM line WHERE id BETWEEN 1001 AND 1100;
	INSERT INTO line SELECT i, ARRAY[i] FROM generate_series(2001, 2500) i;
	ALTER TABLE line RESET (fillfactor);
	SQL
my $vacuum = $primary->background_psql('postgres');
$vacuum->query_until(qr/begun/, "\\echo begun\nVACUUM line;\n");
wait_until($primary, "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");
$holder->query_safe('COMMIT; SELECT pg_advisory_unlock(1)');
is($vacuum->query_safe("SELECT reltuples FROM pg_class WHERE relname = 'line_x'"),
	2000 + 1500 + 500 - 100, 'the new generation lacks the deleted rows');
catch_up();

my $count = "SELECT count(*) FROM ($nearest) s WHERE id > 0";
is($reader->query_safe($count), 2000, 'an old snapshot still sees them');
is($reader->query_safe("COMMIT; $count"), 2400, 'a new one does not');

$_->quit for $holder, $reader, $vacuum;
done_testing();
