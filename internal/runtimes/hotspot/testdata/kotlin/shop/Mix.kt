package shop

inline fun mix(x: Long, m: Long): Long {
    return x * 31 % m % (m - 1) % (m - 2) // hot
}
