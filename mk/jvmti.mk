# The JVM agent. `make` builds it where there is a JDK.

JDK = $(patsubst %/include/jvmti.h,%,$(firstword $(wildcard $(addsuffix /include/jvmti.h,$(JAVA_HOME) $(JAVAC_HOME)))))
JAVAC_HOME = $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
AGENT_FILES := $(wildcard agents/jvmti/*.[ch]) include/perfspew.h

# $(call build-agent,COMPILER). The JDK's headers are the same on all three
# architectures. The library stays loaded, as its thread may be running. It
# names no C library and no symbol versions, and so takes whichever the JVM has loaded.
define build-agent
@test -n "$(JDK)" || { echo "The JVM agent needs a JDK: install one, or set JAVA_HOME."; exit 1; }
@mkdir -p $(@D)
$(1) -std=c11 $(CFLAGS) $(WARNINGS) -shared -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE -nodefaultlibs -Iinclude \
	-isystem $(JDK)/include -isystem $(JDK)/include/linux -ffile-prefix-map=$(CURDIR)=. \
	-Wl,-z,nodelete,-z,relro,-z,now $(LDFLAGS) -o $@ $(filter %.c,$^) -lgcc
endef

all: $(if $(JDK),build/libperfspew-jvmti.so)

build/libperfspew-jvmti.so: $(AGENT_FILES)
	$(call build-agent,$(CC))

# For packages: build/ARCH/.
build/%/libperfspew-jvmti.so: $(AGENT_FILES)
	$(call build-agent,$(GNU_$*)-gcc)

# The newest long-term release lays its code out differently.
.PHONY: test-runtimes-jvm
RUNTIME_TESTS += test-runtimes-jvm
CONDA_openjdk := openjdk=25

test-runtimes-jvm: $(RUNTIMES)/openjdk
	PATH="$</lib/jvm/bin:$$PATH" go test -count=1 ./agents/...
	PATH="$</lib/jvm/bin:$$PATH" go test -count=1 -v -run 'JVMOn|JVMRunning' ./internal/record

BENCHES += bench-jvm
JVM_ROUNDS ?= 2
JVM_MODULES ?= java.xml
JDK_MAJOR = $(shell sed -n 's/^JAVA_VERSION="\([0-9]*\).*/\1/p' $(JDK)/release)
JDK_SOURCES = $(CACHE)/jdk-$(JDK_MAJOR)-src

build/bench/libempty-jvmti.so: bench/jvm/testdata/empty.c
	$(call build-agent,$(CC))

# Debian keeps the JDK's sources apart, and installing them would upgrade the JDK.
$(CACHE)/jdk-%-src/java.xml:
	mkdir -p $(@D)
	cd $(@D) && { cp $(JDK)/lib/src.zip . 2>/dev/null || { apt-get download openjdk-$*-source && \
		dpkg-deb --fsys-tarfile *.deb | tar -xO --wildcards '*/src.zip' >src.zip; }; } && \
		$(JDK)/bin/jar xf src.zip && rm -f src.zip *.deb

.PHONY: bench-jvm
bench-jvm: build/libperfspew-jvmti.so build/bench/libempty-jvmti.so
	@$(MAKE) -s $(JDK_SOURCES)/java.xml
	go run ./bench/jvm -sources $(JDK_SOURCES) -rounds $(JVM_ROUNDS) $(JVM_MODULES)
