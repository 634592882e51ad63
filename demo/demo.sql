\set QUIET on
\set ON_ERROR_STOP on
\pset pager off
\pset footer off
\set ECHO all

-- A table with text: PostgreSQL's own settings, and the section that each belongs in.
CREATE TABLE settings AS
SELECT name, concat_ws(' ', short_desc, extra_desc) AS description, vartype, context,
       split_part(category, ' / ', 1) AS section
FROM pg_settings;
ALTER TABLE settings ADD PRIMARY KEY (name);

-- Training reads each column, and scores itself on rows that it did not learn from.
SELECT * FROM cknn_train('section_of', 'classification', 'settings', '*', 'section',
                         '{"index": true}')
WHERE fact IN ('rows', 'features', 'score', 'baseline');

-- Where would these new ones go?  The last has words that no row has.
CREATE TABLE proposals AS
SELECT description, 'bool' AS vartype, 'user' AS context
FROM unnest(ARRAY['Enables the planner''s use of skip-scan plans.',
                  'Logs each statement that waits.',
                  'Brews strong coffee.']) description;

SELECT description, label, round(probability::numeric, 2) AS probability, unknown
FROM proposals, cknn_predict('section_of', proposals);

-- Why the first?  The row with no feature is the label's probability for an average setting.
SELECT feature, value, round(effect::numeric, 2) AS effect
FROM (TABLE proposals LIMIT 1) p, cknn_explain('section_of', p);

-- Now images.  Each row is a 28 x 28 picture of one of ten kinds of clothing.
SELECT count(*) AS training_rows, (SELECT count(*) FROM test) AS test_rows FROM train;

-- A model is a view over the training table.  This one searches all 784 pixels.
SELECT cknn_create_model('plain', 'classification', 'train', 'pixels', 'label', k => 5);

-- Classify the whole test table, and count the right answers.
SELECT avg((p.label::int = test.label)::int)::numeric(5, 4) AS accuracy,
       round(extract(epoch FROM clock_timestamp() - now()), 2) AS seconds
FROM cknn_classify_batch('plain', 'test') p
JOIN test ON test.id = p.query_id::int \gset plain_

-- A random projection to 128 dimensions nearly preserves distances.
SELECT cknn_create_projection('p128', 784, 128, seed => 42);
SELECT cknn_create_model('compressed', 'classification', 'train', 'pixels', 'label',
                         k => 5, projection => 'p128');

-- Store the projected vectors in a generated column.
SELECT cknn_materialize('compressed', 'projected');

-- Queries keep their 784 pixels: the model projects them.
SELECT test.id, test.label AS actual, p.*
FROM test, cknn_classify('compressed', test.pixels) p
WHERE test.id < 5;

SELECT avg((p.label::int = test.label)::int)::numeric(5, 4) AS accuracy,
       round(extract(epoch FROM clock_timestamp() - now()), 2) AS seconds
FROM cknn_classify_batch('compressed', 'test') p
JOIN test ON test.id = p.query_id::int \gset compressed_

SELECT * FROM cknn_stats();

-- Training learns far fewer dimensions from the labels, and its index keeps them.
SELECT * FROM cknn_train('trained', 'classification', 'train', 'pixels', 'label',
                         '{"index": true}');

SELECT avg((p.label::int = test.label)::int)::numeric(5, 4) AS accuracy,
       round(extract(epoch FROM clock_timestamp() - now()), 2) AS seconds
FROM cknn_classify_batch('trained', 'test') p
JOIN test ON test.id = p.query_id::int \gset trained_

-- Sizes are as stored, after any compression by PostgreSQL.
SELECT 'plain' AS model, max(cknn_dims(pixels)) AS dims,
       :plain_accuracy AS accuracy, :plain_seconds AS seconds,
       pg_size_pretty(sum(pg_column_size(pixels))) AS size
FROM train
UNION ALL
SELECT 'compressed', max(cknn_dims(projected)),
       :compressed_accuracy, :compressed_seconds,
       pg_size_pretty(sum(pg_column_size(projected)))
FROM train
UNION ALL
SELECT name, dims, :trained_accuracy, :trained_seconds,
       pg_size_pretty(pg_relation_size('trained_cknn'))
FROM cknn_models WHERE name = 'trained'
ORDER BY dims DESC;
