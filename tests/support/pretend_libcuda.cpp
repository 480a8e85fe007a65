// A libcuda.so.1 with no functions of its own: it asks pretend_libcuda.py for each.
extern "C" {

void* (*find_function)(const char* name);

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* found) {
  *function = find_function(name);
  if (found) *found = !*function;
  return 0;
}
}
