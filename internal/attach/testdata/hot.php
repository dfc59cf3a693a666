<?php
function hot(int $s): int {
    for ($i = 0; $i < 1000000; $i++) {
        $s = ($s * 31 + $i) & 0xffff;
    }
    return $s;
}

function cpu_ms(): float {
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] * 1e3 + $usage["ru_utime.tv_usec"] / 1e3;
}

hot(hot(0));
echo "ready\n";
for ($end = cpu_ms() + $argv[1]; cpu_ms() < $end;) {
    hot(1);
}
