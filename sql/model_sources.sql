-- What a model can be built on: kinds of relation, of id and of feature column

\pset tuples_only on
\pset format unaligned

CREATE TABLE base (id int PRIMARY KEY, x real, y text);
INSERT INTO base VALUES (2, 1, 'b'), (1, -1, 'a'), (3, 5, 'c');

-- A table with no key falls back to ctid, and so does a materialized view.
CREATE TABLE keyless AS TABLE base;
SELECT cknn_create_model('on_keyless', 'classification', 'keyless', 'x', 'y');
SELECT id, target FROM cknn_neighbors('on_keyless', 0);
SELECT query_id, label FROM cknn_classify_batch('on_keyless', k => 1);

CREATE MATERIALIZED VIEW snapshot AS TABLE base;
SELECT cknn_create_model('on_snapshot', 'classification', 'snapshot', 'x', 'y');
SELECT id, target FROM cknn_neighbors('on_snapshot', 0);

-- Other sources need an id.
CREATE VIEW doubled AS SELECT id, 2 * x AS x, upper(y) AS y FROM base;
SELECT cknn_create_model('on_view', 'classification', 'doubled', 'x', 'y');
SELECT cknn_create_model('on_view', 'classification', 'doubled', 'x', 'y', id => 'id');
SELECT id, target, distance FROM cknn_neighbors('on_view', 0);

CREATE TABLE parted (id int, x real, y text) PARTITION BY LIST (id);
CREATE TABLE part_2 PARTITION OF parted FOR VALUES IN (2);
CREATE TABLE part_rest (y text, x real, id int);
ALTER TABLE parted ATTACH PARTITION part_rest DEFAULT;
INSERT INTO parted TABLE base;
SELECT cknn_create_model('on_parted', 'classification', 'parted', 'x', 'y');
ALTER TABLE parted ADD PRIMARY KEY (id);
SELECT cknn_create_model('on_parted', 'classification', 'parted', 'x', 'y');
SELECT id, target FROM cknn_neighbors('on_parted', 0);
SET enable_partitionwise_aggregate = on;
SELECT query_id, label FROM cknn_classify_batch('on_parted', k => 1);
RESET enable_partitionwise_aggregate;

-- A composite key breaks ties column by column, each in its type's order.
CREATE TABLE composite (n int, site text, x real, y text, PRIMARY KEY (site, n));
INSERT INTO composite VALUES (10, 'a b', 0, 'second'), (1, 'z', 0, 'third'), (9, 'a b', 0, 'first');
SELECT cknn_create_model('by_key', 'classification', 'composite', 'x', 'y');
SELECT id, target FROM cknn_neighbors('by_key', 0);
SELECT query_id, id FROM cknn_neighbors_batch('by_key', k => 1);
SELECT cknn_create_model('by_list', 'classification', 'composite', 'x', 'y', id => 'n, site');
SELECT id, target FROM cknn_neighbors('by_list', 0);

-- An id must not be NULL.
SELECT cknn_create_model('by_id', 'classification', 'keyless', 'x', 'y', id => 'id');
INSERT INTO keyless VALUES (NULL, 0, 'nameless');
SELECT id, target FROM cknn_neighbors('by_id', 0);

-- Feature columns take the same types as queries.
CREATE TABLE typed AS
SELECT id, id AS y, ARRAY[n, 4]::cvector AS vector, ARRAY[n, 4] AS ints,
       ARRAY[n, 4]::float8[] AS doubles, ARRAY[n, 4]::numeric[] AS numerics,
       json_build_array(n, 4) AS json, jsonb_build_array(n, 4) AS jsonb,
       n + 2 AS int, n + 2.0 AS numeric
FROM (VALUES (1, 30), (2, 3)) v(id, n);
SELECT features, n.id, n.distance
FROM (VALUES ('vector', '[0,0]'), ('ints', '[0,0]'), ('doubles', '[0,0]'), ('numerics', '[0,0]'),
             ('json', '[0,0]'), ('jsonb', '[0,0]'), ('int', '0'), ('numeric', '0')) v(features, query),
     cknn_create_model('on_' || features, 'regression', 'typed', features, 'y', id => 'id') model,
     cknn_neighbors(model, query, k => 1) n;

SET client_min_messages = warning;
DROP TABLE base, keyless, parted, composite, typed CASCADE;

-- ctid stops telling rows apart once a table has children, as a hypertable comes to.
CREATE TABLE parent AS SELECT 0 AS x, 10 AS y;
SELECT cknn_create_model('by_position', 'regression', 'parent', 'x', 'y', k => 1);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1, 11);
SELECT cknn_predict_value('by_position', 1);
SELECT * FROM cknn_regress_batch('by_position');
DROP VIEW by_position;
DROP TABLE child, parent;
