#!/usr/bin/perl
# Autovacuum reorganizes an index, and a failure to do so cannot keep a table from freezing.

use strict;
use warnings;

use CknnTest qw(start_node insert_points index_ok wait_until);
use Test::More;

my $node = start_node('main', conf => <<~'CONF');
	autovacuum = on
	autovacuum_naptime = 1
	log_min_messages = debug1
	CONF

$node->safe_psql('postgres', <<~'SQL' . insert_points('points', 1, 2000));
	CREATE EXTENSION cknn;
	CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int);
	CREATE INDEX points_x ON points USING cknn (x);
	SQL
$node->wait_for_log(qr/index "points_x" was reorganized, with 1960 rows/);
index_ok($node, 'points', 'after inserts alone');

$node->safe_psql('postgres', "ALTER SYSTEM SET temp_file_limit = '16kB'");
$node->restart;
$node->safe_psql('postgres',
	'ALTER TABLE points SET (autovacuum_freeze_min_age = 0, autovacuum_freeze_table_age = 0);'
	  . insert_points('points', 2001, 4000));
my $last_xid = $node->safe_psql('postgres', 'SELECT xmin FROM points WHERE id = 4000');
$node->wait_for_log(qr/(ERROR: +temporary file size exceeds.*){2}is not reorganized this time/s);
wait_until($node,
	"SELECT age(relfrozenxid) <= age('$last_xid'::xid) FROM pg_class WHERE relname = 'points'");
index_ok($node, 'points', 'frozen');

done_testing();
