"""The public interface: checked inputs, the fitting strategy, results and inference."""
