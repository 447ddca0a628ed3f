import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Inflater;

/** Keeps direct buffers, and Inflaters that are never ended, until the end of its input. */
public class Leak {
    static final List<Object> kept = new ArrayList<>();

    static void keepDirect() {
        kept.add(ByteBuffer.allocateDirect(4000));
    }

    static void keepInflater() {
        kept.add(new Inflater());
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 10000; i++) {
            keepDirect();
            keepInflater();
            if (i % 100 == 0) {
                Thread.sleep(5); // so that the compiler keeps up
            }
        }
        System.out.println("ready");
        System.in.read();
    }
}
