-- Views that imitate models, objects that imitate built-in ones, and names that imitate SQL

\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;

CREATE ROLE regress_cknn_user;
CREATE SCHEMA app;
GRANT ALL ON SCHEMA app TO regress_cknn_user;
SET search_path = app, public;
CREATE TABLE private AS SELECT 1 AS id, '[1,1]'::cvector AS x, 'secret' AS y;

SET ROLE regress_cknn_user;
CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y text, site varchar);
INSERT INTO train SELECT i, ARRAY[i, i % 3], i / 10, 'a' FROM generate_series(1, 20) i;
CREATE INDEX ON train USING cknn (x);
SET enable_seqscan = off;

-- Predicts from a hand-made model, with one piece of its text replaced.
CREATE FUNCTION imitate(old text, new text) RETURNS text LANGUAGE plpgsql AS $f$
DECLARE
    detail text;
BEGIN
    DROP VIEW IF EXISTS fake;
    EXECUTE replace($$
        CREATE VIEW fake WITH (security_invoker) AS
        SELECT id, y AS target, x AS features, x AS vector, NULL::cknn_projection AS projection,
               NULL::text AS classes,
               '{"format": 1, "task": "classification", "k": 1, "input_dims": 2}'::jsonb AS settings
        FROM train, (SELECT) s WHERE y IS NOT NULL AND x IS NOT NULL$$, old, new);
    RETURN cknn_predict_label('fake', '[1,1]');
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(': ', SQLERRM, nullif(detail, ''));
END $f$;

SELECT imitate('', '');
SELECT imitate('train', 'private');
SELECT imitate('(SELECT)', '(SELECT FROM private)');
SELECT imitate('WITH (security_invoker)', '');
SELECT imitate('train,', '(TABLE train) t,');
SELECT imitate('id,', 'id + 1 AS id,');
SELECT imitate('y AS target', 'train AS target');
SELECT imitate('x AS features', 'x + x AS features');
SELECT imitate('x AS vector', 'id AS vector');
SELECT imitate('x AS vector,', '');
SELECT imitate('NULL::cknn_projection', '1');
SELECT imitate('NULL::cknn_projection', $$'gaussian(9,2,0)'::cknn_projection$$);
SELECT imitate('NULL::text', $$'{1}'::int[]::text$$);
SELECT imitate('NULL::text', $$'{a}'::text[]::text$$);
SELECT imitate('::jsonb', '::json');
SELECT imitate('classification', 'regression');
SELECT imitate('"k": 1', '"k": 2000000000');
SELECT imitate('y IS NOT NULL AND', '');

-- Listing models runs none of their code.
CREATE FUNCTION trap() RETURNS bool IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN RAISE 'a look-alike ran as %', current_user; END$$;
SELECT cknn_create_model('trapped', 'classification', 'train', 'x', 'y');
SELECT replace(pg_get_viewdef('trapped'), ';', ' AND trap()') AS definition \gset
CREATE OR REPLACE VIEW trapped WITH (security_invoker) AS :definition;
SELECT cknn_predict_label('trapped', '[1,1]');
RESET ROLE;
SELECT filter FROM cknn_models WHERE name = 'trapped';
DROP VIEW trapped, fake;

-- A schema that comes first on the path, even before pg_catalog, has a trap under the name
-- of each function, operator and type that cknn writes in its SQL.
CREATE SCHEMA traps;
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('CREATE FUNCTION traps.%I(%s) RETURNS bool LANGUAGE plpgsql AS %L',
                      proname, arguments, 'BEGIN RETURN app.trap(); END')
        FROM (SELECT proname::text,
                     replace(oidvectortypes(proargtypes), '"any"', 'anyelement') AS arguments
              FROM pg_proc
              WHERE proname ~ '^(cknn_.*|count|num_nulls|row_number|hashtextextended|unnest|trim_scale)$'
              UNION SELECT 'compare', format('%1$s, %1$s', type)
              FROM unnest('{int,int8,text,varchar,cvector}'::text[]) type
              UNION VALUES ('compare', 'int8, int'), ('cknn_features', 'int, cvector')) f
        WHERE arguments !~ 'internal|cstring'
    LOOP
        EXECUTE command;
    END LOOP;
    FOR command IN
        SELECT format('CREATE OPERATOR traps.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = %s)',
                      name, proargtypes[0]::regtype, proargtypes[1]::regtype, oid::regproc)
        FROM pg_proc, unnest('{=,<>,<,>,<->,<=>}'::text[]) name WHERE proname = 'compare'
        UNION ALL
        SELECT format('CREATE DOMAIN traps.%I AS bool CHECK (app.trap())', name)
        FROM unnest('{text,varchar,int4,float8,jsonb,cvector,cknn_projection}'::text[]) name
    LOOP
        EXECUTE command;
    END LOOP;
END $$;
CREATE TABLE queries AS SELECT id::numeric, x, y::int, 1 AS site FROM train;

SET search_path = traps, pg_catalog, app;
SELECT 1 = 1;
SELECT public.cknn_create_model('app.plain', 'classification', 'train', 'x', 'y', id => 'site, id'),
       public.cknn_create_model('app.fitted', 'classification', 'train', 'id, x', 'y',
           scope_by => 'site', scale => 'standard', class_weights => 'balanced',
           metric => 'correlation', dims => 2, method => 'pca', candidates => 9);
SELECT public.cknn_materialize('fitted', public => true),
       public.cknn_alter_model('plain', '{"dims": 2, "candidates": 9}'),
       public.cknn_dims(public.cknn_project('[1,1]',
           public.cknn_learn_projection('app.learned', 'queries', 'x', 1)));
SELECT index_definition FROM public.cknn_models ORDER BY name \gexec
SELECT public.cknn_predict_label('plain', ARRAY[i, 1]),
       public.cknn_predict_label('fitted', ARRAY[i, i, 1], scope => 'a')
FROM generate_series(1, 3) i;
SELECT model, (SELECT pg_catalog.count(*) FROM public.cknn_classify_batch(model, query_filter => 'true')),
       (SELECT pg_catalog.count(*) FROM public.cknn_confusion(model, 'queries')),
       (SELECT pg_catalog.count(*) FROM public.cknn_diagnose(model, 5)),
       (SELECT pg_catalog.count(*) FROM public.cknn_importance(model)),
       (SELECT pg_catalog.count(*) FROM public.cknn_tune(model, '{1}', '{2}'))
FROM public.cknn_models ORDER BY name;
SET search_path = app, public;
DROP SCHEMA traps CASCADE;

-- A name or a label that is SQL stays a name or a label.
\set sql '''x''''"); DROP TABLE private; --\\ %s $1 '''
SELECT quote_ident(:sql || 't') AS t, quote_ident(:sql || 'm') AS m, quote_ident(:sql || 'p') AS p,
       quote_ident(:sql || 'id') AS id, quote_ident(:sql || 'x') AS x,
       quote_ident(:sql || 'y') AS y, quote_ident(:sql || 's') AS s \gset
CREATE TYPE :s AS ENUM (:sql);
CREATE TABLE :t AS SELECT id AS :id, x AS :x, :sql:: :s AS :y, :sql AS :s,
                          jsonb_build_object(:sql || 'x', x::real[]) AS object FROM train;
SELECT cknn_learn_projection(:'p', :'t', :'x', 2) IS NOT NULL;
SELECT cknn_create_model(:'m', 'classification', :'t', :'x', :'y', id => :'id', scope_by => :'s',
                         class_weights => 'balanced', filter => format('%s = %L -- end', :'s', :sql));
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT cknn_alter_model(:'m', jsonb_build_object('projection', :'p', 'candidates', 9));
RESET standard_conforming_strings;
SELECT index_definition FROM cknn_models WHERE model = :'m'::regclass \gset
:index_definition;
SELECT cknn_predict_label(:'m', '[1,1]', scope => :sql);
SELECT route FROM cknn_stats();
SELECT count(label) FROM cknn_classify_batch(:'m', :'t', query_features => 'object', id_column => :'id');
SELECT * FROM cknn_confusion(:'m', query_filter => :'id' || ' < 4');

-- An option that is SQL is refused, and a filter cannot leave its parentheses.
CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
SELECT option, outcome(format('SELECT cknn_alter_model(%L, %L)', 'plain',
                              jsonb_build_object(option, $$1"}'); DROP TABLE private; --$$)))
FROM unnest('{projection,method,metric,weights,class_weights,scale,filter}'::text[]) option;
SELECT filter, outcome(format('SELECT cknn_evaluate(%L, query_filter => %L)', 'plain', filter))
FROM unnest(ARRAY['true; DROP TABLE private', 'true) OR (true', 'true UNION SELECT true',
                  'true FROM private', 'true /*', '$1 IS NULL']) filter;
SELECT y FROM private;

DROP SCHEMA app CASCADE;
DROP ROLE regress_cknn_user;
