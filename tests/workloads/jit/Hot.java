/** Spins in compiled code, below a chain that is known exactly. It says when it is warm. */
public class Hot {
    static int sink;

    static int hot(int seed) {
        for (int i = 0; i < 1000; i++) {
            seed = seed * 33 ^ i;
        }
        return seed;
    }

    static void work() {
        sink = hot(sink) + 1;
    }

    static void outer() {
        for (int i = 0; i < 10; i++) {
            work();
        }
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + 60_000_000_000L;
        for (int round = 0; System.nanoTime() < end; round++) {
            outer();
            if (round == 5000) {
                System.out.println("ready");
            }
        }
    }
}
