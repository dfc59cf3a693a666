package shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.function.LongUnaryOperator;

/** Obeys one command a line, and answers each with the times at which it began and ended. */
public class Hot {
    static long modulus = 1_000_000_007L;
    static long sink;

    static long mix𝛑(long x, long m) {
        return x * 31 % m % (m - 1) % (m - 2); // the hot line
    }

    static long spin(long x) {
        long m = modulus;
        for (int i = 0; i < 5000; i++) {
            x = mix𝛑(x + i, m); // the call
        }
        return x;
    }

    public static class Even implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (int i = 1; i < 500; i++) x = x * 31 % i + 7;
            return x;
        }
    }

    public static class Odd implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (int i = 1; i < 500; i++) x = x * 37 % i + 9;
            return x;
        }
    }

    static void repeat(LongUnaryOperator work, long calls) {
        for (long i = 0; i < calls; i++) sink = work.applyAsLong(sink);
    }

    /** Runs a fresh copy of a class, which can be unloaded afterwards. */
    static void runOnce(String name, long calls) throws Exception {
        URL[] path = {Hot.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(path, null)) {
            repeat((LongUnaryOperator) loader.loadClass("shop.Hot$" + name).getConstructor().newInstance(), calls);
        }
    }

    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println(ProcessHandle.current().pid());
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ");
            long start = System.nanoTime(), calls = Long.parseLong(words[1]);
            if (words[0].equals("spin")) {
                repeat(Hot::spin, calls);
            } else if (words[0].equals("kotlin")) {
                var spin = Class.forName("shop.MainKt").getMethod("spin", long.class, long.class);
                for (int i = 0; i < calls; i++) spin.invoke(null, 1L, modulus);
            } else {
                runOnce(words[0], calls);
                System.gc();
            }
            System.out.println(start);
            System.out.println(System.nanoTime());
        }
    }
}
