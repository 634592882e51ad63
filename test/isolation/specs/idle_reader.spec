# A transaction that has predicted, and is idle, holds up a change but no other prediction.
#
# From 0, the nearest row is an "a" and the next two are "b": k = 1 gives a, and k = 3 gives b.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE train (id int PRIMARY KEY, x real, y text);
	INSERT INTO train SELECT i, i, CASE i WHEN 1 THEN 'a' ELSE 'b' END FROM generate_series(1, 60) i;
	CREATE FUNCTION passes(int) RETURNS bool LANGUAGE plpgsql STABLE AS $$ BEGIN
		IF current_setting('application_name') LIKE '%owner' THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN true;
	END $$;
	DO $$ BEGIN
		PERFORM cknn_create_model('model', 'classification', 'train', 'x', 'y', k => 1,
		                          scale => 'standard');
	END $$;
}

teardown
{
	DROP TABLE train CASCADE;
	DROP FUNCTION passes;
}

session idle
setup		{ SET client_min_messages = error; BEGIN; }
step hold	{ SELECT cknn_predict_label('model', 0); }
step filter	{ SELECT cknn_alter_model('model', jsonb_build_object('filter', 'id < 50')); }
step add	{ ALTER TABLE train ADD z float8 DEFAULT random(); }
step rename	{ ALTER TABLE train RENAME x TO w; }
step gated	{ SELECT cknn_alter_model('model', jsonb_build_object('filter', 'passes(id)')); }
step commit	{ COMMIT; }

session owner
setup		{ SET client_min_messages = error; }
step learn	{ SELECT cknn_alter_model('model', jsonb_build_object('k', 3, 'scale', 'learned')); }
step retrain
{
	SELECT value FROM cknn_train('model', 'classification', 'train', 'x', 'y',
	    jsonb_build_object('replace', true, 'k', 3, 'weights', 'uniform')) WHERE fact = 'rows';
}
step calibrate	{ SELECT cknn_calibrate('model'); }
step store	{ SELECT cknn_materialize('model', public => true); }
step impatient	{ SET lock_timeout = '20ms'; }
step patient	{ RESET lock_timeout; }

session gate
step close	{ SELECT pg_advisory_lock(1); }
step open	{ SELECT pg_advisory_unlock(1); }

session other
step predict	{ SELECT cknn_predict_label('model', 0); }
step show	{ SELECT features, filter, k, calibrated, materialized FROM cknn_models; }

permutation hold learn predict commit predict
permutation hold retrain predict commit predict
permutation hold calibrate predict commit show
permutation hold store predict commit show

# The idle transaction goes on to take strong locks.  Neither its change nor the other is lost.
permutation hold retrain filter commit show
permutation hold retrain add commit show
permutation hold learn rename commit show

# Predictions go on while the work is done again.  The new filter stops it at the gate.
permutation close hold learn gated commit predict open predict

# lock_timeout ends the wait, and the model stays as it was.
permutation hold impatient learn(*) patient commit show
