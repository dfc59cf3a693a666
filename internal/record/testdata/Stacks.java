import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Collectors;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Prints the main thread's samples in a flight recording, one a line: the time, then the frames from the innermost. */
public class Stacks {
    static String name(RecordedFrame frame) {
        String type = frame.getMethod().getType().getName().replaceFirst("[+./]0x.*", "");
        return type + "." + frame.getMethod().getName();
    }

    static boolean onMain(RecordedEvent event) {
        return Optional.ofNullable(event.getThread("sampledThread"))
                .map(thread -> thread.getJavaName())
                .filter("main"::equals)
                .isPresent();
    }

    public static void main(String[] args) throws Exception {
        var names = new java.util.IdentityHashMap<Object, String>();
        System.out.println(RecordingFile.readAllEvents(Path.of(args[0])).stream()
                .filter(event -> event.getEventType().getName().equals("jdk.ExecutionSample"))
                .filter(Stacks::onMain)
                .map(event -> event.getStartTime().toEpochMilli() + " " + event.getStackTrace().getFrames().stream()
                        .map(frame -> names.computeIfAbsent(frame.getMethod(), method -> name(frame)))
                        .collect(Collectors.joining(" ")))
                .collect(Collectors.joining("\n")));
    }
}
