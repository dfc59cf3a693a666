public class List {
    public static void main(String[] args) {
        System.out.println(new java.util.TreeSet<>(java.util.Arrays.asList(new java.io.File(".").list())));
    }
}
