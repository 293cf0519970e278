"""What the operator, a gateway and a bridge send each other. Different releases of them must understand it."""
