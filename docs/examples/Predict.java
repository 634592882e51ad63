// Usage: java -cp postgresql.jar Predict.java jdbc:postgresql://HOST/DATABASE
// See docs/clients.md.

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Arrays;

public final class Predict {
    private static final String SCHEMA = """
        CREATE EXTENSION IF NOT EXISTS cknn;
        CREATE TABLE fruit (id serial PRIMARY KEY, features cvector(3) NOT NULL, kind text);
        CREATE INDEX fruit_nearest ON fruit USING cknn (features);
        SELECT cknn_create_model('fruit_kind', 'classification', 'fruit', 'features', 'kind',
                                 k => 3)""";

    private static void insert(Connection conn, String kind, float... features)
            throws SQLException {
        try (var insert = conn.prepareStatement("INSERT INTO fruit VALUES (DEFAULT, ?, ?)")) {
            insert.setObject(1, features);
            insert.setString(2, kind);
            insert.executeUpdate();
        }
    }

    private static String predict(Connection conn, float[] query) throws SQLException {
        try (var select = conn.prepareStatement("SELECT cknn_predict_label('fruit_kind', ?)")) {
            select.setObject(1, query);
            var rows = select.executeQuery();
            rows.next();
            return rows.getString(1);
        }
    }

    private static Float[] nearest(Connection conn, float[] query) throws SQLException {
        try (var select = conn.prepareStatement(
                "SELECT features::real[] FROM fruit ORDER BY features <-> ? LIMIT 1")) {
            select.setObject(1, query);
            var rows = select.executeQuery();
            rows.next();
            return (Float[]) rows.getArray(1).getArray();
        }
    }

    public static void main(String[] args) throws SQLException {
        try (var conn = DriverManager.getConnection(args[0]); var ddl = conn.createStatement()) {
            ddl.execute(SCHEMA);
            insert(conn, "apple", 7, 7.25f, 0.75f);
            insert(conn, "apple", 7.5f, 7.5f, 0.75f);
            insert(conn, "lemon", 6, 8, 0.25f);
            insert(conn, "lemon", 6, 8.5f, 0.25f);

            float[] query = {6.1f, 8.0f, 0.3f};
            System.out.println(predict(conn, query));
            System.out.println(Arrays.toString(nearest(conn, query)));
        }
    }
}
