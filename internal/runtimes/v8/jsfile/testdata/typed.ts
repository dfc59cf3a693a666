interface Shape { area(): number; size: { x: number } }
export function area<T extends Shape>(s: T, scale?: number): number { return s.area() / s.size!.x }
function pair(a: number): { a: number; b: Array<Map<string, number>> } { return { a, b: [] } }
function over(a: string): void;
function over(a: unknown): void {}
const twice = (a: number): number => a * 2, wait = async (a: number): Promise<number[]> => { return [a] };
const pick = (a: boolean) => a ? twice(1) : twice(2);
class Box<T> implements Shape {
  size = { x: 1 };
  private get item(): T | null { return null }
  area(): number { switch (1) { case twice(1): { return 1 } } return 2 }
  map<U>(u: U): Box<U>[] { return [] }
}
