/* The ring's publish and doorbell protocol under the C11 memory model, which
 * allows all that arm64 and riscv64 may do with it. ../ring.go has the argument.
 *
 * Each shared word has one thread that stores and one that loads, and keeps its
 * history. A load may return any value that is no older than the last it returned;
 * only a SEQ_CST load must also see the last SEQ_CST store. The frames' bytes are
 * plain memory, so an access to them that no release and acquire order after the
 * other side's access is a race, whichever way the hardware would reorder them.
 *
 * The test defines STORE_HEAD, LOAD_HEAD, LOAD_HEAD and the like as one of these. */
#define RELAXED 0
#define ACQUIRE 1
#define RELEASE 1
#define SEQ_CST 2

#define SIZE 4    /* of the ring; a frame has 1 to MAX_FRAME units */
#define MAX_FRAME 3
#define TOTAL 8   /* the writer stops once it has passed this position */
#define HISTORY 24
#define NEVER 255

typedef Word {
	byte value[HISTORY];
	byte done[HISTORY]; /* up to where the storer had accessed the data, if it released */
	byte newest, seen;  /* indexes */
};

Word head, tail, wake_at;
bool bell, writer_exited;
byte released; /* what the reader has put in the files */

/* Forgetting what can no longer be read keeps the state space small. */
inline forget(word) {
	do
	:: word.seen > 0 ->
		for (i : 1 .. word.newest) { word.value[i - 1] = word.value[i]; word.done[i - 1] = word.done[i] }
		word.value[word.newest] = 0; word.done[word.newest] = 0;
		word.newest--; word.seen--
	:: else -> break
	od;
	i = 0
}

inline store(word, v, order, load_order, accessed) {
	atomic {
		if
		:: word.value[word.newest] != v -> word.newest++; word.value[word.newest] = v
		:: else
		fi;
		word.done[word.newest] = (order >= RELEASE -> accessed : 0);
		word.seen = (order == SEQ_CST && load_order == SEQ_CST -> word.newest : word.seen);
		forget(word)
	}
}

inline load(word, v, order, acquired) {
	atomic {
		do
		:: word.seen < word.newest -> word.seen++
		:: break
		od;
		v = word.value[word.seen];
		acquired = (order >= ACQUIRE && word.done[word.seen] > acquired -> word.done[word.seen] : acquired);
		forget(word)
	}
}

active proctype writer() {
	byte position, size, known_tail, at, rung = NEVER, i;
	byte copied; /* the reader's accesses up to here happen before ours */
	do
	:: position < TOTAL ->
		select (size : 1 .. MAX_FRAME);
		do /* Reserve and await. If the reader sleeps on a full ring, this blocks for good. */
		:: position + size <= known_tail + SIZE -> break
		:: position + size > known_tail + SIZE && position + size <= tail.value[tail.newest] + SIZE ->
			load(tail, known_tail, LOAD_TAIL, copied)
		od;
		assert(position + size <= copied + SIZE); /* else it overwrites a frame that is being read */
		d_step { position = position + size; size = 0 }
		store(head, position, STORE_HEAD, LOAD_HEAD, position); /* Publish */
		load(wake_at, at, LOAD_WAKE_AT, copied);
		if
		:: position > at && at != rung -> rung = at; bell = true
		:: else
		fi;
		at = 0
	:: else -> break
	od;
	writer_exited = true
}

active proctype reader() {
	byte published, i;
	byte written; /* the writer's accesses up to here happen before ours */
	bool restarted;
	do
	:: load(head, published, LOAD_HEAD, written); /* Pending */
		if
		:: published > released ->
			assert(published <= written); /* else it may read a torn frame */
			atomic { /* Copy a batch of any size, and Release it. */
				do
				:: released + 1 < published -> published--
				:: break
				od;
				released = published; published = 0
			}
			store(tail, released, STORE_TAIL, LOAD_TAIL, released)
		:: published == released -> /* Poll; the tick ends the wait. */
			store(wake_at, released + SIZE / 2, STORE_WAKE_AT, LOAD_WAKE_AT, released)
		:: published == released -> /* Arm */
			store(wake_at, released, STORE_WAKE_AT, LOAD_WAKE_AT, released);
#ifndef NO_RECHECK
			load(head, published, LOAD_HEAD, written);
#endif
			if
			:: published != released
			:: else -> /* It may sleep for good only with nothing left to read. */
				if
				:: bell -> bell = false
				:: writer_exited && released == head.value[head.newest] -> break
				fi
			fi
		fi;
		published = 0
	:: !restarted -> restarted = true; bell = false /* A new daemon gets none of the old one's wakes. */
	od
}
