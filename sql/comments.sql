-- Every object of the extension has a comment

\pset tuples_only on
\pset format unaligned

-- Array types, and the row types of views, come with their parents.
SELECT pg_describe_object(classid, objid, 0) AS lacks_a_comment
FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
WHERE extname = 'cknn' AND deptype = 'e'
  AND (classid, objid) NOT IN (SELECT classoid, objoid FROM pg_description WHERE objsubid = 0)
  AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_type WHERE typelem <> 0 OR typrelid <> 0)
ORDER BY 1;

-- The overloads of a function say the same.
SELECT proname FROM pg_proc WHERE proname LIKE 'cknn\_%'
GROUP BY proname HAVING count(DISTINCT obj_description(oid, 'pg_proc')) <> 1;

SELECT obj_description('cvector'::regtype, 'pg_type');
