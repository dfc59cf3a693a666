public class Hot {
    static long hot(long s, String[] unused) {
        for (int i = 0; i < 10000; i++) {
            s = (s * 31 + i) ^ (s >>> 7);
        }
        return s;
    }

    public static void main(String[] args) {
        long s = 0;
        for (int i = 0; i < 3000; i++) {
            s = hot(s, args);
        }
        System.out.println("ready");
        // A hundred calls take about a millisecond of CPU time.
        for (long left = 100 * Long.parseLong(args[0]); left > 0; left--) {
            s = hot(s, args);
        }
        System.exit(s == 1 ? 1 : 0);
    }
}
