-- Predictions for one query

\pset null NULL

CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y text, amount int);
INSERT INTO train VALUES
    (1, '[0,1]', 'c', 2), (2, '[2,0]', 'b', 4), (3, '[0,-3]', 'b', 4), (4, '[-4,0]', 'a', 6),
    (5, '[3,4]', 'a', 9), (6, NULL, 'no features', 100), (7, '[0,0]', NULL, NULL);
SELECT cknn_create_model('classes', 'classification', 'train', 'x', 'y', k => 4),
       cknn_create_model('amounts', 'regression', 'train', 'x', 'amount', k => 4);

-- Rows 6 and 7 never take part.
SELECT * FROM cknn_neighbors('classes', '[0,0]');
SELECT * FROM cknn_neighbors('amounts', '[0,0]', k => 2);
SELECT * FROM cknn_classify('classes', '[0,0]');
SELECT * FROM cknn_regress('amounts', '[0,0]');
SELECT cknn_predict_label('classes', '[0,0]'), cknn_predict_label('classes', '[0,0]', k => 1),
       cknn_predict_value('amounts', '[0,0]'), cknn_predict_value('amounts', '[0,0]', k => 1);

-- top gives only classes that got votes: most probable first, then by label.
SELECT * FROM cknn_classify('classes', '[0,0]', top => 2);
SELECT * FROM cknn_classify('classes', '[0,0]', k => 1, top => 100);

-- With fewer than k rows, all of them vote.
SELECT * FROM cknn_classify('classes', '[0,0]', k => 100000, top => 3);

-- With no votes there is still a row, so that joins keep the query.
SELECT * FROM cknn_classify('classes', NULL, top => 3);
SELECT * FROM cknn_regress('amounts', NULL::real[]);
SELECT * FROM cknn_neighbors('classes', NULL);
SELECT cknn_predict_label('classes', NULL), cknn_predict_value('amounts', NULL);

-- k and the query may change from row to row.
SELECT k, query, cknn_predict_label('classes', query, k) AS label,
       ARRAY(SELECT id FROM cknn_neighbors('classes', query, k)) AS neighbors
FROM (VALUES (1, '[3,3]'), (3, '[0,0]'), (NULL, '[-4,0]'), (2, NULL)) v(k, query);

-- So may the model.
SELECT model, target
FROM unnest('{classes,amounts,classes}'::regclass[]) model, cknn_neighbors(model, '[0,0]', k => 1);

-- Each statement sees the table as it is then, in a function and in a trigger too.
CREATE FUNCTION label_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.y := coalesce(NEW.y, cknn_predict_label('classes', NEW.x, k => 1));
    RETURN NEW;
END $$;
CREATE TRIGGER label_row BEFORE INSERT ON train FOR EACH ROW EXECUTE FUNCTION label_row();
BEGIN;
INSERT INTO train VALUES (10, '[50,50]', NULL), (11, '[51,51]', NULL), (12, '[60,60]', 'new');
INSERT INTO train VALUES (13, '[61,61]', NULL);
SELECT id, y FROM train WHERE id >= 10 ORDER BY id;
ROLLBACK;

PREPARE nearest AS SELECT id, cknn_predict_label('classes', x, 1) FROM train WHERE id <= 2 ORDER BY id;
EXECUTE nearest;
UPDATE train SET y = upper(y);
EXECUTE nearest;

-- An UPDATE of the source predicts from the rows as they were before it.
UPDATE train SET amount = cknn_predict_value('amounts', x, k => 2) WHERE id <= 5;
SELECT id, amount FROM train WHERE id <= 5 ORDER BY id;

-- Bad calls
SELECT * FROM cknn_classify('classes', '[0,0,0]');
SELECT * FROM cknn_classify('classes', '[0,NaN]');
SELECT * FROM cknn_classify('classes', current_date);
SELECT * FROM cknn_classify('classes', '[0,0]', k => 0);
SELECT * FROM cknn_classify('classes', '[0,0]', k => 100001);
SELECT * FROM cknn_classify('classes', '[0,0]', top => 0);
SELECT * FROM cknn_classify('amounts', '[0,0]');
SELECT * FROM cknn_regress('classes', '[0,0]');
SELECT * FROM cknn_classify('train', '[0,0]');
SELECT * FROM cknn_classify(NULL, '[0,0]');
CREATE VIEW lookalike AS TABLE classes;
SELECT * FROM cknn_classify('lookalike', '[0,0]');

-- Anyone can call the aggregate behind a search, so it checks its request.
SELECT cknn_search('', x, id, y) FROM train WHERE id = 1;
SELECT cknn_search(repeat('x', 1000)::bytea, x, id, y) FROM train WHERE id = 1;

-- A query is in the original space, not the projected one.
SELECT cknn_create_model('projected', 'classification', 'train', 'x', 'y', dims => 1);
SELECT * FROM cknn_classify('projected', '[0]');

-- A training row of the wrong length is named.
CREATE TABLE ragged (id text PRIMARY KEY, x real[], y int);
INSERT INTO ragged VALUES ('fine', '{1,2}', 1), ('too long', '{1,2,3}', 2);
SELECT cknn_create_model('uneven', 'regression', 'ragged', 'x', 'y'),
       cknn_create_model('uneven_projected', 'regression', 'ragged', 'x', 'y',
                         projection => 'gaussian(2,1,0)');
SELECT * FROM cknn_regress('uneven', '[0,0]');
SELECT * FROM cknn_regress('uneven_projected', '[0,0]');

SET client_min_messages = warning;
DROP TABLE train, ragged CASCADE;
DROP FUNCTION label_row;
