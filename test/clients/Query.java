import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Map;

/**
 * Usage: Query URL TYPE STATEMENT...
 *
 * Runs the statements in one transaction, with a value of that Java type for any parameter,
 * and prints the first value of each.
 */
public final class Query {
    private static final Map<String, Object> VALUES = Map.of(
        "String", "[6, 8, 0.5]",
        "float[]", new float[] {6, 8, 0.5f},
        "double[]", new double[] {6, 8, 0.5},
        "long", 3L);

    public static void main(String[] args) throws SQLException {
        try (var conn = DriverManager.getConnection(args[0])) {
            conn.setAutoCommit(false);
            for (int i = 2; i < args.length; i++) {
                try (var statement = conn.prepareStatement(args[i])) {
                    if (args[i].contains("?")) {
                        statement.setObject(1, VALUES.get(args[1]));
                    }
                    var rows = statement.executeQuery();
                    rows.next();
                    System.out.println(rows.getString(1));
                }
            }
        }
    }
}
