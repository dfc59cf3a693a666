/** The application's own functions, which H2 calls for each row. */
public class Rules {
    static Object kept;

    public static String note(int id) {
        return "order " + id;
    }

    public static int customer(int id) {
        return (int) (id * 7919L % 5000);
    }
}
