"""Modules of TensorFlow's dialect that several tests run."""

F, B, N = "tensor<?x?xf32>", "tensor<i1>", "tensor<i32>"


def typed(text):
    return text.replace("$F", F).replace("$B", B).replace("$N", N)


LAYER = typed("""\
func.func @main(%x: $F, %w: $F) -> $F {
  %two = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %root = "tf.Sqrt"(%two) : (tensor<f32>) -> tensor<f32> loc("root")
  %m = "tf.MatMul"(%x, %w) : ($F, $F) -> $F loc("product")
  %s = "tf.Sin"(%m) : ($F) -> $F
  %t = "tf.Mul"(%s, %root) : ($F, tensor<f32>) -> $F
  %y = "tf.Sub"(%t, %x) : ($F, $F) -> $F loc("a \\22quoted\\22 <name>")
  return %y : $F
}
""")

CONTROL = typed("""\
func.func @main(%x: $F, %n: $N) -> ($F, $N) {
  %zero = "tf.Const"() {value = dense<0> : $N} : () -> $N
  %r:3 = "tf.While"(%zero, %n, %x) {cond = @more, body = @step, is_stateless = true}
    : ($N, $N, $F) -> ($N, $N, $F)
  %few = "tf.Const"() {value = dense<3> : $N} : () -> $N
  %many = "tf.Greater"(%r#0, %few) : ($N, $N) -> $B
  %y = "tf.If"(%many, %r#2) {then_branch = @square, else_branch = @negate, is_stateless = true} : ($B, $F) -> $F
  %z = call @negate(%y) : ($F) -> $F
  return %z, %r#0 : $F, $N
}
func.func private @more(%i: $N, %n: $N, %x: $F) -> $B {
  %b = "tf.Less"(%i, %n) : ($N, $N) -> $B
  return %b : $B
}
func.func private @step(%i: $N, %n: $N, %x: $F) -> ($N, $N, $F) {
  %one = "tf.Const"() {value = dense<1> : $N} : () -> $N
  %j = "tf.AddV2"(%i, %one) : ($N, $N) -> $N
  %y = "tf.Cos"(%x) : ($F) -> $F loc("cosine")
  return %j, %n, %y : $N, $N, $F
}
func.func private @square(%x: $F) -> $F {
  %y = "tf.Square"(%x) : ($F) -> $F
  return %y : $F
}
func.func private @negate(%x: $F) -> $F {
  %y = "tf.Neg"(%x) : ($F) -> $F
  return %y : $F
}
""")
