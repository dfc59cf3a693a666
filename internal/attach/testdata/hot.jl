@noinline function hot(x)
    for _ in 1:100000
        x = 7.0 / x / 3.1 / x / 1.3 + 1.0
    end
    return x
end

cpu_ms() = ccall(:clock, Clong, ()) ÷ 1000

function main()
    x = hot(1.0)
    println("ready")
    flush(stdout)
    stop = cpu_ms() + parse(Int, ARGS[end])
    while cpu_ms() < stop
        x = hot(x)
    end
    return x
end

main()
