# packaging/build sets the variables, and runs nfpm in this directory.
name: perfspewd
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: devel
priority: optional
maintainer: The perfspewd authors
homepage: https://github.com/perfspewd/perfspewd
license: MIT
description: |
  Name JIT code for Linux perf, down to the line
  A daemon that takes code, lines and IR from JIT compilers and writes jitdump
  files and perf maps, with a C client, a JVM agent, and commands that record,
  inject and report.
depends:
  - libc6 # for the JVM agent; the binary is static
  - init-system-helpers
recommends:
  - linux-perf | linux-tools-generic
  - binutils
contents:
  - src: ${TREE}
    dst: /usr
    type: tree
    expand: true
scripts:
  postinstall: deb/postinst
  preremove: deb/prerm
  postremove: deb/postrm
