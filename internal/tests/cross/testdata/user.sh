# What a plain user does with root's daemon.

# perf 6.12 gives addr2line one second, which is too little for an emulator.
printf '[core]\naddr2line-timeout = 600000\n' >~/.perfconfig

# profile NAME FIELDS PERF-ARGUMENTS... records, and prints samples through both injectors.
profile() {
	name=$1 fields=$2
	shift 2
	perf record -q -k mono -e cpu-clock:u -F 500 -B -N -o "$name.data" "$@" >"$name.txt"
	perfspewd flush
	mv /tmp/perf-*.map . # The names must come from the dump.
	perf inject --jit -i "$name.data" -o "/tmp/$name.stock"
	perf script -i "/tmp/$name.stock" -F "$fields" >"$name.stock.txt" 2>"$name.log"
	perfspewd inject -i "$name.data" -o "/tmp/$name.ours"
	perf script -i "/tmp/$name.ours" -F "$fields" >"$name.ours.txt" 2>>"$name.log"
}

jit="perfspewd demo --jit --duration 2s -o /out"
profile go ip,sym,srcline $jit
profile c ip,sym,srcline /test/cjit spin
profile dwarf ip,sym --call-graph dwarf,1024 --user-callchains $jit

perfspewd record -o bundle -- $jit >record.txt 2>&1
perfspewd record -o piped --perf-arg=-F499 -- $jit >piped.txt 2>&1
(cd bundle && perf script -F ip,sym) >bundle.txt

# It attaches to a running process, and needs no perf.
perfspewd demo --jit --duration 60s -o /out >/dev/null &
until grep -qs "jit-$!.dump" /proc/$!/maps; do sleep 0.1; done
PATH=/nowhere $(command -v perfspewd) record -o running -p $! --duration 3s >running.txt 2>&1
kill $!
perfspewd demo >demo.txt
/test/cjit many >many.txt
