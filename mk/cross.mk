# `make test-cross` tests arm64 and riscv64 under emulation. See docs/platforms.md.

GUESTS := $(CACHE)/guests-1
GUEST_PACKAGES := busybox-static! linux-perf binutils
# The suite, the architecture and further packages. Change GUESTS with these lists.
GUEST_arm64 := bookworm arm64 linux-image-arm64! systemd dpkg init-system-helpers perl-base
GUEST_arm64-16k := trixie arm64 linux-image-arm64-16k!
GUEST_riscv64 := trixie riscv64 linux-image-riscv64!

.PHONY: setup-cross test-cross test-cross-units test-cross-guests

$(GUESTS)/%:
	@scripts/fetch-debs $@ $(GUEST_$*) $(GUEST_PACKAGES)

setup-cross:
	@scripts/install-packages scripts/packages/cross.txt
	@$(MAKE) -s $(GUESTS)/arm64 $(GUESTS)/arm64-16k $(GUESTS)/riscv64

test-cross:
	$(MAKE) -j1 test-cross-units test-cross-guests

# The packages whose tests run their own code, not other programs. The daemon's
# need the real /proc/self, which qemu-user makes up; the guests cover it.
CROSS_UNITS := client debuginfo examples/shapes feedback/... irfile jitdump lock perfmap \
	$(addprefix internal/,attach/object check cursor daemon/mapfile demo/compiler dumpfile/... inject objfile/... perfdata text wire wire/ring)

test-cross-units: setup-cross
	GOARCH=arm64 go test -short -vet=off -exec qemu-aarch64-static $(CROSS_UNITS:%=./%)
	GOARCH=riscv64 go test -short -vet=off -exec qemu-riscv64-static $(CROSS_UNITS:%=./%)

# Without -trimpath, the packages reuse what the unit tests compiled.
test-cross-guests: setup-cross
	$(MAKE) -s dist ARCHES="arm64 riscv64" DIST=build/cross DIST_GOFLAGS=
	PERFSPEW_DIST=$(CURDIR)/build/cross PERFSPEW_GUESTS=$(GUESTS) go test -count=1 -parallel 3 -timeout 20m -v ./internal/tests/cross
