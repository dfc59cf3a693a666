# Installs the package, runs the checks, and prints /out for the host to judge.
cd /out
exec 2>&1
(
	set -ex
	if [ -d /run/systemd/system ]; then
		touch /var/lib/dpkg/status # dpkg goes by its path, as busybox has one too.
		/usr/bin/dpkg --force-depends --force-bad-path -i /test/*.deb
		systemctl is-enabled perfspewd.socket
		trap 'journalctl --no-pager -o cat -u perfspewd >serve.log' EXIT
		# This starts the service, which a busy emulator may take longer over than a JIT waits.
		perfspewd status >/dev/null
	else
		tar -xzf /test/*.tar.gz -C /usr/local --strip-components=1
		perfspewd serve 2>serve.log &
		until perfspewd status >/dev/null 2>&1; do sleep 0.1; done
	fi
	{ uname -r; perf version; } >versions.txt

	su user -c "PATH=$PATH sh -ex /test/user.sh"
	perfspewd status --json >status.json

	# The functions c0 to c99 are wiped at once, so only the probe can see them.
	mkfifo /tmp/go
	/test/tinyjit add before say ready wait churn 100 add after <>/tmp/go >tinyjit.txt &
	jit=$!
	until grep -qs ready tinyjit.txt; do sleep 0.1; done
	perfspewd attach --dir attached $jit 2>attach.log &
	until grep -qs attached attach.log; do kill -0 $!; sleep 0.1; done
	echo >/tmp/go
	wait $!

	if [ -d /run/systemd/system ]; then
		systemctl show -p ActiveState -p NRestarts perfspewd.service >service.txt
		/usr/bin/dpkg --force-bad-path --purge perfspewd
		test ! -e /var/lib/perfspewd/perfspewd.sock
	fi
	cp -r /var/lib/perfspewd/uid-1000 dumps
	rm dumps/jitted-*
	touch finished
)
echo BEGIN-OUT
tar -cz . | busybox base64
echo END-OUT
busybox poweroff -f
