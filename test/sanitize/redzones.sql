-- A server that cannot report must not pass.
CREATE FUNCTION pg_temp.redzones_work() RETURNS boolean AS 'cknn' LANGUAGE C;
DO $$ BEGIN ASSERT pg_temp.redzones_work(), 'ASan does not see palloc'; END $$;
