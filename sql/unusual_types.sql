-- Ids, labels and scopes of any sortable type work, on every route.

\pset tuples_only on
\pset format unaligned
SET client_min_messages = warning;
CREATE SCHEMA app;
SET search_path = app, public;

CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE DOMAIN feeling AS mood;
CREATE DOMAIN strong_feeling AS feeling;
CREATE DOMAIN list AS int[];
CREATE DOMAIN span AS int4range;
CREATE TYPE pair AS (number int, feeling feeling);
CREATE DOMAIN couple AS pair;

-- isbn has no binary form, so nothing that holds one has.
CREATE EXTENSION isn;
CREATE TYPE shelf AS RANGE (SUBTYPE = isbn);
CREATE TYPE copy AS (book isbn, price float8);

-- Makes the second of two rows the answer, with the type in each role in turn.
CREATE FUNCTION works(type text, first text, second text) RETURNS boolean LANGUAGE plpgsql AS $f$
DECLARE
    is_array boolean = first LIKE '{%' AND type NOT LIKE '%multirange';
    result boolean;
BEGIN
    EXECUTE format('CREATE TABLE t (id int, u %1$s, x cvector(2));
                    INSERT INTO t VALUES (1, %2$L, ''[0,0]''), (2, %3$L, ''[9,9]'');
                    CREATE INDEX ON t USING cknn (x)', type, first, second);
    PERFORM cknn_create_model('as_label', 'classification', 't', 'x', 'u', k => 1, id => 'id'),
            cknn_create_model('as_scope', 'regression', 't', 'x', 'id', id => 'id', scope_by => 'u'),
            cknn_create_model(name, 'regression', 't', 'x', 'id', id => id, k => 1, dims => 2,
                              candidates => CASE WHEN NOT is_array THEN 2 END)
    FROM (VALUES ('as_id', 'u')) m (name, id);
    PERFORM cknn_create_model('in_id', 'regression', 't', 'x', 'id', id => 'u, id', k => 1,
                              dims => 2, candidates => CASE WHEN NOT is_array THEN 2 END);
    EXECUTE $$
        SELECT bool_and(cknn_predict_label('as_label', x) = u::text
                        AND cknn_predict_value('as_scope', '[5,5]', scope => u) = id
                        AND cknn_predict_value('as_id', x) = id
                        AND cknn_predict_value('in_id', x) = id)
               AND array_agg(id::float8 ORDER BY id) = ARRAY(
                   SELECT value FROM cknn_regress_batch('as_scope', 't') ORDER BY query_id)
        FROM t$$ INTO result;
    DROP TABLE t CASCADE;
    RETURN result;
END $f$;

CREATE TABLE types (type text, first text, second text);
INSERT INTO types VALUES
    ('feeling', 'calm', 'wild'), ('strong_feeling', 'calm', 'wild'),
    ('feeling[]', '{calm}', '{wild}'), ('list', '{1}', '{2}'), ('span', '[1,2)', '[3,4)'),
    ('pair', '(1,calm)', '(1,wild)'), ('couple', '(1,calm)', '(1,wild)'),
    ('isbn', '0-393-04002-X', '1-234-56789-X'), ('isbn[]', '{0-393-04002-X}', '{1-234-56789-X}'),
    ('shelf', '[0-393-04002-X,)', '[1-234-56789-X,)'),
    ('shelf_multirange', '{[0-393-04002-X,)}', '{[1-234-56789-X,)}'),
    ('copy', '(0-393-04002-X,0.3)', '(0-393-04002-X,0.30000000000000004)'),
    ('char(3)', 'a', 'b'), ('bit(2)', '01', '10'), ('money', '1', '2'), ('cidr', '10/8', '11/8');

-- The two prices of a copy print alike under this.
SET extra_float_digits = 0;
SELECT type, works(type, first, second) FROM types;
SET enable_seqscan = off;
SELECT bool_and(works(type, first, second)) FROM types;

DROP SCHEMA app CASCADE;
