/** Prints its pid, spins in compiled code for a moment, and exits. */
public class Brief {
    static int sink;

    static int hot(int seed) {
        for (int i = 0; i < 10000; i++) {
            seed = seed * 33 ^ i;
        }
        return seed;
    }

    static void work() {
        sink = hot(sink) + 1;
    }

    public static void main(String[] arguments) {
        System.out.println(ProcessHandle.current().pid());
        for (int round = 0; round < 12000; round++) {
            work();
        }
    }
}
