import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Inflater;

/** Keeps direct buffers, and Inflaters that are never ended, for a minute. */
public class Leak {
    static final List<Object> kept = new ArrayList<>();

    static void keepDirect() {
        kept.add(ByteBuffer.allocateDirect(4000));
    }

    static void keepInflater() {
        kept.add(new Inflater());
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 30000; i++) {
            keepDirect();
            keepInflater();
            // By then both are compiled, and so are in the perf map.
            if (i == 1000) {
                System.out.println("ready");
            }
            Thread.sleep(i < 1000 ? 0 : 2);
        }
    }
}
