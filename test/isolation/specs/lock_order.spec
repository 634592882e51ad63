# A transaction that holds a model or its source can go on, whatever waits to change them.

setup
{
	CREATE TABLE train (id int PRIMARY KEY, x cvector(2), y text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF train FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF train FOR VALUES FROM (10) TO (20);
	INSERT INTO train VALUES (1, '[0,0]', 'old');
	DO $$ BEGIN
		PERFORM cknn_create_model(name, 'classification', 'train', 'x', 'y', k => 1,
		                          scale => scale)
		FROM (VALUES ('model', '[1,2]'), ('other', '[2,1]')) m (name, scale);
	END $$;
}

teardown
{
	DROP VIEW model, other;
	DROP TABLE train;
}

session writer
setup			{ BEGIN; }
step insert		{ INSERT INTO train VALUES (11, '[5,5]', 'new'); }
step insert_partition	{ INSERT INTO high VALUES (11, '[5,5]', 'new'); }
step lock		{ LOCK train; }
step alter		{ SELECT cknn_alter_model('model', jsonb_build_object('k', 1)); }
step predict	{ SELECT cknn_predict_label('model', '[5,5]'); }
step store		{ SELECT cknn_materialize('model'); }
step commit		{ COMMIT; }

session owner
step materialize	{ SELECT cknn_materialize('model'); }
step change		{ SELECT cknn_alter_model('model', jsonb_build_object('weights', 'distance')); }
step list		{ SELECT count(*) FROM cknn_models; }

session third
step materialize_other	{ SELECT cknn_materialize('other'); }

permutation insert materialize predict commit
permutation insert_partition materialize predict commit
permutation lock change predict commit
permutation alter list store commit
permutation insert materialize materialize_other(materialize) commit
