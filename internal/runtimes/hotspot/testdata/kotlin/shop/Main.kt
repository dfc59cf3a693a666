package shop

fun spin(start: Long, m: Long): Long {
    var x = start
    for (i in 1..5000) x = mix(x + i, m)
    return x
}

fun main() {
    var x = 1L
    for (i in 1..4000) x = spin(x, 1_000_000_007L)
    println(x)
}
