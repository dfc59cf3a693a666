/* A JVMTI agent that streams the JVM's compiled code to perfspewd. See docs/jvm.md. */
#define _GNU_SOURCE
#include <stdatomic.h>

#include "agent.h"

#define PERFSPEW_IMPLEMENTATION
#include "perfspew.h"

jvmtiEnv *jvmti;
static JavaVM *vm;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Time ---------------------------------------------------------------------- */

/* HotSpot tells of code from a queue, after it has started to run, and perf names
 * only samples that follow a load. So loads are dated back: by at most MAX_DELAY,
 * and never to before earliest. Unloads come through the same queue, so since the
 * last one no address has changed hands. A new connection moves earliest as well,
 * because perf erases a load with each mapping that the JVM made before it. */
static const uint64_t MAX_DELAY = 1000000000;
static _Atomic uint64_t earliest;

static uint64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (uint64_t)t.tv_sec * 1000000000 + (uint64_t)t.tv_nsec;
}

/* Returns the time to give a load, or 0 while there is nobody to tell. */
static uint64_t load_time(void) {
	uint64_t time = now(), limit = earliest;
	if (perfspew_mode() == PERFSPEW_OFF) {
		earliest = time;
		return 0;
	}
	return time > limit + MAX_DELAY ? time - MAX_DELAY : limit;
}

/* Events -------------------------------------------------------------------- */

static void JNICALL on_method(jvmtiEnv *env, jmethodID id, jint size, const void *code, jint map_length,
                              const jvmtiAddrLocationMap *map, const void *records) {
	(void)env, (void)map_length, (void)map;
	const jvmtiCompiledMethodLoadRecordHeader *record = records;
	while (record && record->kind != JVMTI_CMLR_INLINE_INFO) record = record->next;
	pthread_mutex_lock(&lock);
	uint64_t time = load_time();
	if (time) load_method(id, code, (size_t)size, (const jvmtiCompiledMethodLoadInlineRecord *)record, time);
	pthread_mutex_unlock(&lock);
}

static void JNICALL on_unload(jvmtiEnv *env, jmethodID id, const void *code) {
	(void)env, (void)id;
	perfspew_unload(code);
	earliest = now();
}

static void JNICALL on_stub(jvmtiEnv *env, const char *stub, const void *code, jint size) {
	(void)env;
	char name[256];
	perfspew_function f = {.name = name, .address = code, .size = (size_t)size, .time = load_time()};
	if (!f.time) return;
	snprintf(name, sizeof name, strcmp(stub, "Interpreter") == 0 ? "%s: bytecode" : "Stub: %s", stub);
	perfspew_load_function(&f);
}

static void generate_events(void) {
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static atomic_bool live, missed_stubs;

/* HotSpot keeps quiet about the methods that it compiles while it starts. */
static void JNICALL on_init(jvmtiEnv *env, JNIEnv *jni, jthread thread) {
	(void)jni, (void)thread;
	live = true;
	if (missed_stubs) generate_events();
	else if (perfspew_mode() != PERFSPEW_OFF) (*env)->GenerateEvents(env, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

/* The files are then complete for a `perf inject` that follows at once. */
static void JNICALL on_death(jvmtiEnv *env, JNIEnv *jni) {
	(void)env, (void)jni;
	live = false;
	perfspew_flush();
}

/* Runs on the client's thread, which joins the JVM for the while. */
static void replay(void *unused) {
	(void)unused;
	earliest = now();
	missed_stubs = true;
	void *jni;
	JavaVMAttachArgs args = {.version = JNI_VERSION_1_6, .name = "perfspew replay"};
	if (!live || (*vm)->AttachCurrentThreadAsDaemon(vm, &jni, &args) != JNI_OK) return;
	generate_events();
	(*vm)->DetachCurrentThread(vm);
}

/* Starting ------------------------------------------------------------------ */

static bool complain(const char *problem, const char *detail) {
	fprintf(stderr, "perfspew: %s%s\n", problem, detail);
	return false;
}

static bool listen_to_jvm(JavaVM *java) {
	static const jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT, JVMTI_EVENT_VM_DEATH, JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
	                                    JVMTI_EVENT_COMPILED_METHOD_UNLOAD, JVMTI_EVENT_COMPILED_METHOD_LOAD};
	static const jvmtiCapabilities capabilities = {.can_generate_compiled_method_load_events = 1, .can_get_line_numbers = 1,
	                                               .can_get_source_file_name = 1, .can_get_bytecodes = 1, .can_get_constant_pool = 1};
	static const jvmtiEventCallbacks callbacks = {.VMInit = on_init, .VMDeath = on_death, .DynamicCodeGenerated = on_stub,
	                                              .CompiledMethodLoad = on_method, .CompiledMethodUnload = on_unload};
	if (jvmti) return true;
	jvmtiEnv *env;
	if ((*java)->GetEnv(java, (void **)&env, JVMTI_VERSION_1_2) != JNI_OK ||
	    (*env)->AddCapabilities(env, &capabilities) != JVMTI_ERROR_NONE ||
	    (*env)->SetEventCallbacks(env, &callbacks, sizeof callbacks) != JVMTI_ERROR_NONE)
		return complain("this JVM does not report its compiled code", "");
	/* HotSpot gives line maps only to an agent that is there from the start. */
	(*env)->AddCapabilities(env, &(jvmtiCapabilities){.can_get_source_debug_extension = 1});
	vm = java;
	jvmti = env;
	tier_init();
	for (size_t i = 0; i < sizeof events / sizeof *events; i++) (*env)->SetEventNotificationMode(env, JVMTI_ENABLE, events[i], NULL);
	perfspew_on_replay(replay, NULL);
	return true;
}

/* Cuts options up, and leaves *socket pointing into them. */
static bool parse_options(char *options, const char **socket) {
	static const char *const usual_roots[] = {".", "src", "src/main/java", "src/test/java", "src/main/kotlin", "src/main/scala"};
	bool ok = true;
	pthread_mutex_lock(&lock);
	for (char *option; ok && (option = strsep(&options, ","));) {
		if (*option == '/') *socket = option;
		else if (strncmp(option, "socket=", 7) == 0) *socket = option + 7;
		else if (strncmp(option, "source=", 7) == 0) ok = methods_add_source_root(option + 7) || complain("cannot use the source directory ", option + 7);
		else if (*option) ok = complain("the JVM agent takes socket=PATH and source=DIR (in double quotes for jcmd), not ", option);
	}
	for (size_t i = 0; i < sizeof usual_roots / sizeof *usual_roots; i++) methods_add_source_root(usual_roots[i]);
	pthread_mutex_unlock(&lock);
	return ok;
}

/* The agent may be loaded again, to name another socket or to replay in a new mode. */
static jint start(JavaVM *java, const char *options, bool attaching) {
	static bool opened;
	const char *socket = NULL;
	char *copy = strdup(options ? options : "");
	bool ok = copy && parse_options(copy, &socket);
	/* A mistyped path must not cost the connection that there is. */
	if (ok && attaching && socket && access(socket, W_OK) != 0) ok = complain("no daemon at ", socket);
	if (ok && (socket || !opened)) {
		if (opened) perfspew_close();
		/* At start-up the JVM runs on and waits for a daemon; jcmd's user is told instead. */
		opened = ok = perfspew_open(socket) == 0 || !attaching;
		if (!ok) perfspew_close();
	}
	free(copy);
	earliest = now();
	if (!ok || !listen_to_jvm(java)) return JNI_ERR;
	if (attaching) {
		live = true;
		generate_events();
		perfspew_flush();
	}
	return JNI_OK;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *java, char *options, void *reserved) {
	(void)reserved;
	return start(java, options, false);
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *java, char *options, void *reserved) {
	(void)reserved;
	return start(java, options, true);
}
