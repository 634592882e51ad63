// Loading vectors and predicting with node-postgres.  See docs/clients.md.
const { Client } = require("pg");

const FRUIT = [
  { id: 1, features: [7.1, 7.3, 0.8], kind: "apple" },
  { id: 2, features: [7.6, 7.5, 0.7], kind: "apple" },
  { id: 3, features: [5.9, 8.1, 0.2], kind: "lemon" },
  { id: 4, features: [6.0, 8.4, 0.3], kind: "lemon" },
];

async function train(client) {
  await client.query(`
    CREATE EXTENSION IF NOT EXISTS cknn;
    CREATE TABLE fruit (id int PRIMARY KEY, features cvector(3), kind text);
    SELECT cknn_create_model('fruit_kind', 'classification', 'fruit', 'features', 'kind', k => 3)`);
  await client.query(
    "INSERT INTO fruit SELECT * FROM json_populate_recordset(NULL::fruit, $1)",
    [JSON.stringify(FRUIT)],
  );
}

async function predict(client) {
  const embedding = Float32Array.of(6.1, 8.0, 0.3);
  const { rows } = await client.query(
    "SELECT label, probability FROM cknn_classify('fruit_kind', $1)",
    [Array.from(embedding)],
  );
  console.log(rows[0].label, rows[0].probability.toFixed(2));
}

async function writeAndRead(client) {
  const { rows } = await client.query(
    "INSERT INTO fruit VALUES ($1, $2, $3) RETURNING features",
    [5, [7.4, 7.2, 0.9], "apple"],
  );
  console.log(JSON.parse(rows[0].features));
}

async function main() {
  const client = new Client(); // PGHOST, PGDATABASE and so on choose the server
  await client.connect();
  try {
    await client.query("BEGIN");
    await train(client);
    await predict(client);
    await writeAndRead(client);
    await client.query("ROLLBACK");
  } finally {
    await client.end();
  }
}

main();
