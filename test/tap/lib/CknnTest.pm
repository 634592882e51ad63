package CknnTest;

# Servers, data and comparisons that the tests share.

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT_OK = qw(start_node insert_points create_models answers index_ok reorganized
  wait_until);

sub start_node
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $options{prefix});

	$node->init(
		allows_streaming => $options{streaming},
		extra => [ '--encoding=UTF8', '--locale=C' ]);
	$node->append_conf('postgresql.conf', <<~'CONF' . ($options{conf} // ''));
		autovacuum = off
		client_min_messages = warning
		log_statement = none
		CONF
	$node->start;
	return $node;
}

sub wait_until
{
	my ($node, $query) = @_;

	$node->poll_query_until('postgres', $query) or die "timed out waiting for $query\n";
	return;
}

# SQL that adds rows to a table (id, x, y).  One in 50 has no vector.
sub insert_points
{
	my ($table, $first, $last) = @_;

	return <<~"SQL";
		INSERT INTO $table (id, x, y)
		SELECT i, CASE WHEN i % 50 <> 0 THEN cknn_project(
		           ARRAY[i % 101, i % 103, i % 17, i % 7], 'gaussian(4,16,0)') END, i % 5
		FROM generate_series($first, $last) i;
		SQL
}

# SQL for the table "points", with each kind of index, search vector and projection
sub create_models
{
	return <<~'SQL' . insert_points('points', 1, 2000) . <<~'SQL';
		CREATE TABLE points (id int PRIMARY KEY, x cvector(16), y int);
		SQL
		SELECT cknn_create_projection('recipe', 16, 6, seed => 1);
		SELECT cknn_create_model('plain', 'classification', 'points', 'x', 'y');
		SELECT cknn_create_model('angles', 'classification', 'points', 'x', 'y',
		                         metric => 'cosine');
		SELECT cknn_create_model('computed', 'classification', 'points', 'x', 'y',
		                         projection => 'recipe');
		SELECT cknn_create_model('learned', 'regression', 'points', 'x', 'y', dims => 3,
		                         method => 'pca', scale => 'standard', weights => 'distance');
		SELECT cknn_materialize('learned', 'z', public => true);
		SELECT cknn_create_model('private', 'regression', 'points', 'x', 'y', dims => 4,
		                         method => 'pca', scale => 'standard', metric => 'cosine');
		SELECT index_definition FROM cknn_models WHERE name = 'private' \gexec
		CREATE TYPE shade AS ENUM ('dark', 'light');
		CREATE TABLE homes (id int PRIMARY KEY, town text, shade shade, sold date, y int);
		INSERT INTO homes
		SELECT i, 't' || (i % 7) * (i % 11), CASE WHEN i % 3 > 0 THEN 'dark'::shade END,
		       CASE WHEN i % 9 > 0 THEN date '2020-01-01' + i * i % 97 END, i
		FROM generate_series(1, 200) i;
		SELECT cknn_create_model('mixed', 'regression', 'homes', 'town, shade, sold', 'y');
		SELECT cknn_materialize(cknn_alter_model('mixed', '{"missing": "mean", "scale": "standard",
		    "match": "id < query.id", "groups": "town", "row_weights": "y"}'), public => true);
		SELECT count(*) FROM cknn_train('trained', 'classification', 'homes', 'town, y', 'shade',
		    '{"scale": "standard", "k": 3, "class_weights": "balanced", "dims": null}');
		SELECT cknn_materialize('trained');
		ALTER TABLE homes RENAME town TO city;
		CREATE INDEX points_x ON points USING cknn (x) WITH (clusters = 8);
		CREATE INDEX points_angles ON points USING cknn (x cvector_cosine_ops);
		CREATE INDEX points_computed ON points USING cknn (cknn_project(x, 'recipe'));
		CREATE INDEX points_z ON points USING cknn (z);
		SQL
}

# What those models predict, once each has been seen to use its index, and it is checked
sub answers
{
	my ($node, $database) = @_;
	my $answers = '';

	for my $model (qw(plain angles computed learned private))
	{
		my $output = $node->safe_psql($database, <<~"SQL");
			SELECT * FROM cknn_neighbors_batch('$model', 'points', query_filter => 'id % 61 = 0')
			ORDER BY query_id, rank;
			SET enable_seqscan = off;
			SELECT * FROM cknn_neighbors('$model', array_fill(3, ARRAY[16]));
			SELECT route FROM cknn_stats();
			SQL
		$output =~ /^5\|.*\nindex\z/m or die "$model did not use its index: $output\n";
		$answers .= "$output\n";
	}
	$answers .= $node->safe_psql($database, "SELECT * FROM cknn_regress_batch('mixed');
		SET enable_seqscan = off;
		SELECT p.* FROM homes h, cknn_predict('trained', h) p WHERE id = 7;
		SELECT route FROM cknn_stats();
		SELECT cknn_check_index('trained_cknn')");
	$node->safe_psql($database,
		"SELECT cknn_check_index(indexrelid) FROM pg_index
		 WHERE indrelid = 'points'::regclass AND NOT indisprimary");
	return $answers;
}

# The index on a table's x passes its check, and gives every row in the order of a sort.
sub index_ok
{
	my ($node, $table, $name) = @_;
	my $query = "SELECT id, x <-> array_fill(3, ARRAY[16])::cvector AS distance
		FROM $table ORDER BY distance";
	my $digest = "SELECT count(*), md5(array_agg(distance)::text),
		md5(array_agg(id ORDER BY distance, id)::text) FROM ($query) s";
	my $indexed = 'SET enable_seqscan = off; SET enable_sort = off; SET jit = off;';

	my ($status, $plan, $error) = $node->psql('postgres',
		"SELECT cknn_check_index('${table}_x'); $indexed EXPLAIN $digest");
	is($error, '', "$name: the index passes its check");
	like($plan, qr/Index Scan using ${table}_x/, "$name: the index is used");
	is( $node->safe_psql('postgres', "$indexed $digest"),
		$node->safe_psql('postgres', "SET enable_indexscan = off; $digest"),
		"$name: the index agrees with a scan");
	return;
}

# Vacuums a table.  Returns 1 if that reorganized the index on its x, or else 0.
sub reorganized
{
	my ($node, $table) = @_;
	my ($status, $output, $messages) = $node->psql('postgres',
		"SET client_min_messages = debug1; VACUUM $table", on_error_die => 1);

	return $messages =~ /index "${table}_x" was reorganized/ ? 1 : 0;
}

1;
