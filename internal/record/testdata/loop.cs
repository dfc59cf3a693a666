// Sum is called once, so .NET replaces it on the stack.
static class Shop
{
    static long Sum(int n)
    {
        long x = 1;
        for (int i = 0; i < n; i++)
            x = (x * 31 + i) % 1000033;
        return x;
    }

    static long Checkout() => Sum(100_000_000) + 1;

    static void Main() => Checkout();
}
