// Leaks 1 MiB through a generic type and a trait, and then waits for the end of its input.
struct Shelf<T> {
    items: Vec<T>,
}

trait Stock {
    fn stock(&mut self, count: usize);
}

impl<T> Stock for Shelf<T> {
    #[inline(never)]
    fn stock(&mut self, count: usize) {
        self.items.reserve_exact(count); // the leak
        assert!(self.items.capacity() == count); // so that the call is no tail call
    }
}

fn main() {
    let mut shelf = Shelf::<u64> { items: Vec::new() };
    shelf.stock(std::env::args().count() << 17);
    println!("ready {:p}", shelf.items.as_ptr());
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
